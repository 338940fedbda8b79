package file

import (
	"bufio"
	"errors"
	"hash/crc32"
	"io"
	"math"
)

// resumeIfEdited looks in a file that starts with no known text for the last lines that were read under its name.
// If they are there, lines before them have been removed or changed, and reading goes on after them.
func (c *catalog) resumeIfEdited(f *logFile) error {
	before := c.ledger.lastAt[nameHash(f.path)]
	if before == nil || before.goneAt != 0 || before.owner != nil && before.owner.isArchive() {
		return nil
	}
	end, err := endOfOldLines(f, before)
	if err != nil {
		return err
	}
	if end == 0 {
		// An editor that writes in place may not have got to those lines yet.
		if c.patient && before.head != 0 && before.head == headOf(f.opening) && before.File == f.id && f.isFresh() {
			return errUnsettled
		}
		return nil
	}
	old := newFingerprint()
	if err := old.readTo(f.text(), end); err != nil {
		return errRewritten
	}
	c.log.Warn("a file was edited; going on after the last line that was read of it", "file", f.path, "line", old.lines)
	c.advance(f, old.extent(), before.series, false)
	if before.owner == nil {
		before.set(left, true)
		before.path = ""
	}
	return nil
}

// endOfOldLines returns how much of a file's text comes from that of a record, or zero.
func endOfOldLines(f *logFile, before *record) (int64, error) {
	// sed -i makes a new file, while the server goes on writing to the old one. The old one has then been read
	// beyond the new one's end.
	if old := before.owner; old != nil {
		all := newFingerprint()
		if _, err := io.Copy(all, f.text()); err != nil {
			return 0, err
		}
		var found place
		old.peek(func(text io.Reader) { found, _ = findTail(text, all.tail, math.MaxInt64) })
		if found.hasLast && all.unended == 0 {
			return all.size, nil
		}
	}
	found, err := findTail(f.text(), before.tail, before.size)
	return found.end, err
}

// A place is where some of a tail's lines end in a text.
type place struct {
	end     int64
	lines   int
	hasLast bool
}

// findTail returns where a text has most of a tail's lines, in their order. It takes two different ones, since a
// single line can recur anywhere. Of places that are as good, it is the last that is not beyond limit.
func findTail(text io.Reader, wanted tail, limit int64) (best place, err error) {
	lines := bufio.NewReaderSize(text, readSize)
	var seen tail
	var sum uint32
	var end int64
	for {
		part, err := lines.ReadSlice('\n')
		sum = crc32.Update(sum, crc32.IEEETable, part)
		end += int64(len(part))
		switch {
		case errors.Is(err, bufio.ErrBufferFull):
			continue
		case errors.Is(err, io.EOF):
			return best, nil
		case err != nil:
			return place{}, err
		}
		seen.push(sum)
		sum = 0
		here := place{end: end, lines: wanted.linesIn(seen), hasLast: seen[2] == wanted[2]}
		if here.lines > best.lines || here.lines > 0 && here.lines == best.lines && end <= limit {
			best = here
		}
	}
}

// linesIn returns how many of a tail's lines another ends with, if a line may be missing, changed or added.
func (t tail) linesIn(seen tail) int {
	// pair reports whether the tail's lines first and second are seen's line seenFirst and its last one.
	pair := func(first, second, seenFirst int) bool {
		return t[first] != 0 && t[first] != t[second] && seen[seenFirst] == t[first] && seen[2] == t[second]
	}
	switch {
	case pair(0, 2, 0) && seen[1] == t[1]:
		return 3
	case pair(1, 2, 1), pair(0, 2, 1), pair(0, 1, 1), pair(0, 2, 0), pair(1, 2, 0):
		return 2
	}
	return 0
}
