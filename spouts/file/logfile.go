package file

import (
	"bytes"
	"errors"
	"io"
	"log/slog"
	"math/rand/v2"
	"os"
	"time"
)

// A logFile is one file on disk, through its renames.
type logFile struct {
	entry
	id, folder uint32
	listedAt   time.Time // when it was first seen
	unlisted   bool      // no pattern leads to it any more
	compressed bool      // by its name, or by its content once it has been opened
	due        bool      // it has changed since it was last read
	quietSince time.Time
	complaint  string // the last error that was logged

	record    *record // how far it has been read; nil if not at all
	newSeries uint64  // what the series of its record will be
	opening   []byte  // the start of its text, if that has been looked at
	indexedAs string  // its key in the alikeIndex

	// A copy that has more than has been read of its original waits in the original's copies, with its own text
	// in repeats, and gets its record once the original has been read that far.
	copies  []*logFile
	repeats *extent

	handle *os.File
	cursor *cursor // nil if the file has to be recognised before more is read
}

func newLogFile(found entry) *logFile {
	return &logFile{
		entry: found, id: fileID(found.path, found.info), listedAt: time.Now(),
		compressed: hasCompressedName(found.path), due: true, quietSince: found.info.ModTime(),
	}
}

// series returns the number by which later bolts know the file's text under any name.
func (f *logFile) series() uint64 {
	if f.record != nil {
		return f.record.series
	}
	if f.newSeries == 0 {
		f.newSeries = rand.Uint64()
	}
	return f.newSeries
}

// A cursor is a place in a file's text.
type cursor struct {
	raw   *window
	text  io.Reader
	lines *splitter
}

// open makes sure that the file is open, and is still the one that was listed.
func (f *logFile) open() error {
	if f.handle != nil {
		return nil
	}
	handle, err := os.Open(f.path)
	if errors.Is(err, os.ErrNotExist) {
		return errRewritten
	} else if err != nil {
		return err
	}
	if info, err := handle.Stat(); err != nil || !os.SameFile(info, f.info) {
		_ = handle.Close()
		return errRewritten
	}
	f.handle = handle
	f.compressed = compressionOf(f.firstBytes()) != nil
	return nil
}

func (f *logFile) close() {
	if f.handle != nil {
		_ = f.handle.Close()
	}
	f.handle, f.cursor = nil, nil
}

// text returns all that the open file holds now.
func (f *logFile) text() io.Reader {
	size := f.info.Size()
	if now, err := f.handle.Stat(); err == nil {
		size = now.Size()
	}
	return decode(io.NewSectionReader(f.handle, 0, f.endOfText(size)), size)
}

// peek calls look with the file's text, unless the file cannot be opened.
func (f *logFile) peek(look func(text io.Reader)) {
	if f.handle == nil {
		if f.open() != nil {
			return
		}
		defer f.close()
	}
	look(f.text())
}

// hasItsText reports whether the file still starts with the text of its record.
func (f *logFile) hasItsText() (has bool) {
	f.peek(func(text io.Reader) {
		seen := newFingerprint()
		has = seen.readTo(text, f.record.size) == nil && seen.extent().mark == f.record.mark
	})
	return has
}

func (f *logFile) firstBytes() []byte {
	start := make([]byte, longestMagic)
	n, _ := f.handle.ReadAt(start, 0) // Reading the text reports the error.
	return start[:n]
}

// isPlain reports whether the open file's bytes are its text as they are, after any byte order mark.
func (f *logFile) isPlain() bool {
	start := f.firstBytes()
	isUTF16 := bytes.HasPrefix(start, []byte{0xff, 0xfe}) || bytes.HasPrefix(start, []byte{0xfe, 0xff})
	return !isUTF16 && compressionOf(start) == nil
}

// appendable reports whether bytes that are added to the file can be read on from the cursor.
func (f *logFile) appendable() bool {
	return f.cursor.raw.pos >= longestMagic && f.isPlain()
}

// isArchive reports whether the file looks like one that a log was rotated to.
func (f *logFile) isArchive() bool { return f.compressed || rotatedFrom(f.path) != "" }

// isFresh reports whether the file may be in the middle of being written by some tool.
func (f *logFile) isFresh() bool { return time.Since(f.info.ModTime()).Abs() < time.Second }

// seek puts a cursor after the text of the file's record.
func (f *logFile) seek(log *slog.Logger) error {
	// Damage shows only in the checksum at the end, and the lines before it may be wrong.
	if f.compressed {
		if _, err := io.Copy(io.Discard, f.text()); err != nil {
			return err
		}
	}
	c := &cursor{raw: &window{file: f.handle, limit: f.endOfText(f.info.Size())}, lines: newSplitter(log)}
	c.text = decode(c.raw, f.info.Size())
	if f.record != nil {
		if _, err := io.CopyN(c.lines, c.text, f.record.size); err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		c.lines.emitted = c.lines.seen.extent()
		if c.lines.emitted.mark != f.record.mark {
			return errRewritten
		}
	}
	f.cursor = c
	return nil
}

// resume lets the cursor go on to what has been added to the file.
func (f *logFile) resume() {
	raw := f.cursor.raw
	raw.limit = f.info.Size()
	if f.isPadded() {
		raw.limit = f.endOfTextAfter(raw.pos)
	}
	f.cursor.text = raw
}
