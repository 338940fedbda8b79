package file

import (
	"bytes"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"
	"time"
)

// copyTime is how long a small log may stand beside its copy before it is truncated.
const copyTime = time.Second

// passOverCopy reports whether all of a file's text is the start of another's, as it is while that one is being
// copied. Its lines are then left to the other.
func (c *catalog) passOverCopy(f *logFile) (isCopy bool, err error) {
	var own int64
	if f.record != nil && !f.record.is(repeated) {
		own = f.record.size
	}
	head := headOf(f.opening)
	candidates := c.files
	if key := alikeKey(f.opening); key != "" {
		candidates = slices.AppendSeq(slices.Collect(maps.Keys(c.alike[key])), maps.Keys(c.alike[""]))
	}
	for _, other := range candidates {
		if other == f || other.record == nil || other.record.size <= own || !other.mayStartWith(f.opening, head) {
			continue
		}
		text, repeats := f.within(other)
		isRead := text.size <= other.record.size
		if !repeats || !isRead && other.record.is(repeated) || !other.hasItsText() {
			continue
		}
		if c.follow && text.lines < twinLines && !namedAsCopies(f, other) {
			if c.patient && time.Since(f.listedAt) < copyTime {
				return false, errUnsettled
			}
			continue
		}
		if f.record == nil {
			c.log.Info("skipping a file that so far repeats the start of another", "file", f.path, "other", other.path)
		}
		if isRead {
			c.advance(f, text, other.series(), true)
		} else {
			f.repeats = &text
			other.copies = append(other.copies, f)
		}
		return true, nil
	}
	return false, nil
}

// An alikeIndex has the files that have a record, by their first bytes. It spares comparing each of thousands of
// files with every other. Those whose first bytes are not known are under "".
type alikeIndex map[string]map[*logFile]bool

func alikeKey(opening []byte) string {
	const length = 96 // A log's line has its time within that.
	if len(opening) < length {
		return ""
	}
	return string(opening[:length])
}

func (a alikeIndex) put(f *logFile) {
	a.remove(f)
	f.indexedAs = alikeKey(f.opening)
	if a[f.indexedAs] == nil {
		a[f.indexedAs] = map[*logFile]bool{}
	}
	a[f.indexedAs][f] = true
}

func (a alikeIndex) remove(f *logFile) {
	delete(a[f.indexedAs], f)
	if len(a[f.indexedAs]) == 0 {
		delete(a, f.indexedAs)
	}
}

// namedAsCopies reports whether two files look like one log's, rather than like two that are being written.
func namedAsCopies(a, b *logFile) bool {
	extends := a.path != b.path && (strings.HasPrefix(a.path, b.path) || strings.HasPrefix(b.path, a.path))
	return extends || a.isArchive() || b.isArchive()
}

// mayStartWith spares comparing most files. The file must have a record, and head is that of opening.
func (f *logFile) mayStartWith(opening []byte, head uint32) bool {
	if head != 0 && f.record.head != 0 {
		return head == f.record.head
	}
	if f.opening == nil {
		if f.compressed && f.record.size != int64(len(opening)) {
			return false // Unpacking the start of every archive would take long.
		}
		start := newFingerprint()
		f.peek(func(text io.Reader) { _ = start.readTo(text, headSize) })
		f.opening = start.opening
	}
	shared := min(len(opening), len(f.opening))
	return bytes.Equal(opening[:shared], f.opening[:shared])
}

// within reports whether the open file's whole text is a start of another's, and returns the extent of that text.
func (f *logFile) within(other *logFile) (whole extent, is bool) {
	seen := newFingerprint()
	other.peek(func(text io.Reader) {
		_, err := io.Copy(io.MultiWriter(&comparer{text: text}, seen), f.text())
		is = err == nil
	})
	return seen.extent(), is
}

// A comparer fails as soon as what is written to it differs from its text.
type comparer struct {
	text   io.Reader
	buffer []byte
}

func (c *comparer) Write(part []byte) (int, error) {
	c.buffer = slices.Grow(c.buffer[:0], len(part))[:len(part)]
	if _, err := io.ReadFull(c.text, c.buffer); err != nil || !bytes.Equal(c.buffer, part) {
		return 0, errors.New("the texts differ")
	}
	return len(part), nil
}
