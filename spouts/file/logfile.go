package file

import (
	"bytes"
	"errors"
	"io"
	"log/slog"
	"os"
	"time"
)

// A logFile is one file on disk, through its renames.
type logFile struct {
	entry
	due        bool // it has changed since it was last read
	quietSince time.Time
	complaint  string // the last error that was logged

	mark    mark   // how far it has been read
	opening []byte // the start of that text

	handle *os.File
	cursor *cursor // nil if the file has to be recognised before more is read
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
	return decode(io.NewSectionReader(f.handle, 0, 1<<62), f.info.Size())
}

func (f *logFile) startsWith(magics ...[]byte) bool {
	var start [2]byte
	_, _ = f.handle.ReadAt(start[:], 0) // Reading the text reports the error.
	for _, magic := range magics {
		if bytes.Equal(start[:], magic) {
			return true
		}
	}
	return false
}

// appendable reports whether bytes added to the file are more text as they are.
func (f *logFile) appendable() bool {
	return f.info.Size() >= int64(len("\ufeff")) && !f.startsWith(gzipMagic, []byte{0xff, 0xfe}, []byte{0xfe, 0xff})
}

func (f *logFile) recognise(ledger *ledger) (match, error) { return ledger.match(f.text()) }

// within reports whether the file's whole text is a start of what was read from another file, as it
// is while that one is being copied. It returns the mark of that text.
func (f *logFile) within(other *logFile) (mark, bool) {
	ours, theirs := newFingerprint(), newFingerprint()
	if !errors.Is(ours.readTo(f.text(), other.mark.size), io.EOF) {
		return mark{}, false
	}
	if other.handle == nil {
		if other.open() != nil {
			return mark{}, false
		}
		defer other.close()
	}
	text := other.text()
	return ours.mark(), theirs.readTo(text, ours.size) == nil && theirs.mark() == ours.mark() &&
		theirs.readTo(text, other.mark.size) == nil && theirs.mark() == other.mark
}

// seek puts a cursor after the text of the file's mark.
func (f *logFile) seek(log *slog.Logger) error {
	// Damage shows only in the checksum at the end, and the lines before it may be wrong.
	if f.startsWith(gzipMagic) {
		if _, err := io.Copy(io.Discard, f.text()); err != nil {
			return err
		}
	}
	c := &cursor{raw: &window{file: f.handle, limit: f.info.Size()}, lines: newSplitter(log)}
	c.text = decode(c.raw, f.info.Size())
	if _, err := io.CopyN(c.lines, c.text, f.mark.size); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if f.mark.size > 0 && c.lines.seen.mark() != f.mark {
		return errRewritten
	}
	c.lines.emitted, f.cursor = f.mark, c
	return nil
}
