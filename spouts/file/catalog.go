package file

import (
	"errors"
	"io"
	"log/slog"
	"slices"

	"github.com/downspout-go/downspout/topology"
)

// Files can begin alike without being copies of each other. These say how many lines make it no coincidence.
const (
	// headerLines is more than any log's header has.
	headerLines = 20
	// twinLines is for two followed logs. Servers behind one balancer log the same health checks in the same seconds.
	twinLines = 1000
)

// errUnsettled puts a file off until the next round, because what is happening to it will soon show.
var errUnsettled = errors.New("it is too soon to tell what the file is")

// A catalog knows which record is which file's, and so where reading goes on in each.
type catalog struct {
	ledger *ledger
	files  []*logFile
	alike  alikeIndex
	log    *slog.Logger
	follow bool
	// patient says that there will be further rounds.
	patient bool
	// history has, for each pattern, the age up to which the rotated files beside it are left alone.
	history map[string]int64
}

func newCatalog(positions map[string]topology.Position, log *slog.Logger, follow bool) catalog {
	return catalog{ledger: newLedger(positions), alike: alikeIndex{}, log: log, follow: follow}
}

// attach gives each file the record that was saved for it. Whether it still has that text is seen later.
func (c *catalog) attach() {
	byID := map[uint32]*logFile{}
	for _, f := range c.files {
		byID[f.id] = f
	}
	for r := range c.ledger.records {
		f := byID[r.File]
		if f == nil || r.goneAt != 0 {
			continue
		}
		// One inode has several records if it was truncated, and filled again.
		if other := f.record; other != nil {
			if r.Stamp != stampOf(f.info) {
				continue
			}
			other.owner = nil
		}
		r.owner, f.record = f, r
		c.alike.put(f)
	}
}

// detach notes that a file does not have its record's text any more. The record stays for a file that does.
func (c *catalog) detach(f *logFile) {
	if f.record != nil {
		f.record.owner = nil
	}
	f.record, f.cursor, f.opening = nil, nil, nil
	c.alike.remove(f)
	for _, other := range f.copies {
		other.repeats = nil
		other.due = true
	}
	f.copies = nil
}

// advance makes a file's record cover the text up to an extent, which was read as part of the given series.
func (c *catalog) advance(f *logFile, to extent, series uint64, isRepeat bool) {
	if f.record == nil {
		f.record = &record{owner: f}
		f.newSeries = 0
	}
	f.record.series = series
	c.ledger.move(f.record, to)
	f.record.set(repeated, isRepeat)
	c.describe(f, false)
	c.alike.put(f)
	f.copies = slices.DeleteFunc(f.copies, func(other *logFile) bool {
		if other.repeats != nil && other.repeats.size <= to.size {
			c.advance(other, *other.repeats, series, true)
			other.repeats = nil
		}
		return other.repeats == nil
	})
}

// describe brings the hints in a file's record up to date. Whole says that the record covers all of the file.
func (c *catalog) describe(f *logFile, whole bool) {
	r := f.record
	if r == nil {
		return
	}
	was := *r
	r.File, r.Name, r.Folder = f.id, nameHash(f.path), f.folder
	r.goneAt, r.missing = 0, false
	r.Stamp = 0
	if whole {
		r.Stamp = stampOf(f.info)
	}
	finished := !c.follow || f.compressed || f.finished()
	r.set(left, whole && finished && (!c.follow || f.compressed || f.rotated))
	switch {
	case !c.follow || whole && finished:
		r.path = ""
	case !f.unlisted:
		r.path = f.path
	}
	if !f.unlisted {
		c.ledger.lastAt[r.Name] = r
	}
	if *r != was {
		c.ledger.changed[r] = true
	}
}

// isUnchanged reports whether a file was read to its end, and has not been written to since.
func (f *logFile) isUnchanged() bool {
	return f.record != nil && f.record.File == f.id && f.record.Stamp == stampOf(f.info)
}

// recognise gives an open file the record of what has been read of it, if anything has. It reports whether the
// file has more to read.
func (c *catalog) recognise(f *logFile) (more bool, err error) {
	if f.isUnchanged() {
		return false, nil
	}
	found, err := c.match(f)
	if err != nil {
		return false, err
	}
	if f.record != nil && !found.startsWith(f.record.mark) {
		c.detach(f)
	}
	f.opening = found.opening
	f.repeats = nil
	if found.length == 0 {
		return false, nil
	}
	r, start := c.choose(f, found)
	if r != nil && start.size == found.length {
		c.adopt(f, r, start, true)
		return false, nil
	}
	if isCopy, err := c.passOverCopy(f); isCopy || err != nil {
		return false, err
	}
	if r != nil {
		c.adopt(f, r, start, false)
		return true, nil
	}
	if own := f.record; own != nil { // It seemed to be a copy, and has turned out to be a log of its own.
		c.detach(f)
		c.ledger.remove(own)
	}
	if c.isHistory(f) {
		return false, nil
	}
	return true, c.resumeIfEdited(f)
}

func (c *catalog) match(f *logFile) (match, error) {
	found, err := c.ledger.match(f.text())
	if err != nil || len(found.starts) > 0 || !f.isPadded() {
		return found, err
	}
	// The first release counted the padding as text.
	padded, err := c.ledger.match(decode(io.NewSectionReader(f.handle, 0, f.info.Size()), f.info.Size()))
	if len(padded.starts) > 0 && padded.starts[0].size == padded.length {
		return padded, err
	}
	return found, err
}

// choose returns the longest record that a file goes on from, or nil.
func (c *catalog) choose(f *logFile, found match) (*record, extent) {
	for _, start := range found.starts {
		whole := start.size == found.length
		if own := f.record; own != nil && own.mark == start.mark {
			if !own.is(repeated) || whole || start.lines >= c.coincidence() {
				return own, start
			}
		}
		for _, r := range c.ledger.byMark[start.mark] {
			if r != f.record && c.passesTo(r, f, start.lines, whole) {
				return r, start
			}
		}
	}
	return nil, extent{}
}

// coincidence is the number of lines from which two files that both exist are taken for copies.
func (c *catalog) coincidence() int64 {
	if c.follow {
		return twinLines
	}
	return headerLines
}

// passesTo reports whether a file that starts with the text of another's record has had that text read.
func (c *catalog) passesTo(r *record, f *logFile, lines int64, whole bool) bool {
	if owner := r.owner; owner != nil && !owner.hasItsText() {
		c.detach(owner)
		owner.due = true
	}
	switch {
	case r.owner != nil:
		return lines >= c.coincidence() || r.owner.unlisted && r.owner.path == f.path
	case whole, lines >= headerLines:
		return true
	default:
		return f.succeeds(r)
	}
}

// succeeds reports whether something other than its text suggests that a file is the one of a record.
func (f *logFile) succeeds(r *record) bool {
	return !r.is(repeated) && (r.File == 0 || r.File == f.id || r.Name == nameHash(f.path) || f.isArchive())
}

// adopt makes a file go on from a record. If another file still has that record, this one gets its own.
func (c *catalog) adopt(f *logFile, r *record, start extent, whole bool) {
	if r == f.record {
		return
	}
	// A few lines that are all of a file may be the header of a new log, which is to be read when rows follow it.
	isRepeat := whole && !f.succeeds(r)
	if r.owner != nil {
		isRepeat = whole && r.owner.path != f.path
		r.owner.cursor = nil // Its next lines may be the ones that are now read from this file.
	} else {
		if f.record != nil {
			c.ledger.remove(f.record)
		}
		r.owner, f.record = f, r
	}
	c.advance(f, start, r.series, isRepeat)
}
