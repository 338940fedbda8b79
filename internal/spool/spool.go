// Package spool is a checksummed log of messages on local disk. It makes a source that keeps nothing
// itself replayable.
//
// A position is a byte offset in the log. The log is cut into segment files, named
// <first position>-<spool id>.v<format version>, which hold nothing but records. Positions that a
// checkpoint has seen are never used again, so a checkpoint need not wait for the spool to be synced.
package spool

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"sync"

	"github.com/downspout-go/downspout/internal/disk"
)

const (
	version        = "1"
	maxSegmentSize = 32 << 20
	// reserve is the disk that a backlog leaves free. Delivery saves checkpoints, so on a disk that the
	// spool had filled it could never make room again.
	reserve = 256 << 20
)

var segmentName = regexp.MustCompile(`^(\d{19})-(\w+)\.v(\d+)$`)

// ErrFull is the result of a write that would take the spool past its limit.
var ErrFull = errors.New("the spool is at its limit")

var errLowDisk = errors.New("the disk is nearly full")

// A Checkpoint is how far a spool has been read. The zero value is none.
type Checkpoint struct {
	ID       string
	Position int64
}

// A Spool has one writer. Its other methods may be called beside Write.
type Spool struct {
	fs   disk.FS
	dir  string
	id   string
	free func() int64 // bytes on the disk

	writing sync.Mutex // held to use file
	file    disk.File  // the last segment, while it is being written

	holding sync.Mutex
	held    map[string]disk.File // by path: see deleted.go

	mu       sync.Mutex
	segments []segment
	end      int64
	size     int64
	limit    int64
	released int64
	synced   int64
}

type segment struct {
	path       string
	start, end int64
}

// Open returns the spool in dir, which will hold at most limit bytes. New records go past both its
// own end and the checkpoint.
func Open(fsys disk.FS, dir string, limit int64, saved Checkpoint) (*Spool, error) {
	if err := fsys.MkdirAll(dir); err != nil {
		return nil, err
	}
	s := &Spool{fs: fsys, dir: dir, limit: limit, free: func() int64 { return freeSpace(dir) }}
	if err := s.load(saved); err != nil {
		return nil, err
	}
	s.held = map[string]disk.File{}
	for _, segment := range s.segments {
		s.hold(segment.path)
	}
	return s, nil
}

// Backlog returns how many bytes the spool in dir holds past a checkpoint. It changes nothing.
func Backlog(fsys disk.FS, dir string, saved Checkpoint) (int64, error) {
	s := &Spool{fs: fsys, dir: dir}
	if err := s.load(saved); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return 0, err
	}
	position, _ := s.Resume(saved)
	return s.end - position, nil
}

func (s *Spool) load(saved Checkpoint) error {
	entries, err := s.fs.List(s.dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if err := s.adopt(entry); err != nil {
			return err
		}
	}
	if s.id = cmp.Or(s.id, saved.ID, rand.Text()[:8]); s.id == saved.ID {
		s.end = max(s.end, saved.Position)
	}
	return nil
}

func (s *Spool) adopt(entry disk.Entry) error {
	path, name := filepath.Join(s.dir, entry.Name), segmentName.FindStringSubmatch(entry.Name)
	switch {
	case name == nil:
		return nil
	case name[3] != version:
		return fmt.Errorf("%s is in spool format %s, and this release reads format %s; run the release that wrote it", path, name[3], version)
	case s.id != "" && s.id != name[2]:
		return fmt.Errorf("%s holds the files of two spools, %s and %s; move one set away", s.dir, s.id, name[2])
	}
	start, err := strconv.ParseInt(name[1], 10, 64)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	if overlap := s.end - start; overlap > 0 { // What a failed write left behind.
		s.segments[len(s.segments)-1].end -= overlap
		s.size -= overlap
	}
	s.id, s.end, s.size = name[2], start+entry.Size, s.size+entry.Size
	s.segments = append(s.segments, segment{path: path, start: start, end: s.end})
	return nil
}

// ID tells this spool from any other that a checkpoint may have been taken of.
func (s *Spool) ID() string { return s.id }

// Resume returns where to read from after a checkpoint and, if the two do not belong together, a sentence
// about it. In doubt it reads a message again rather than skip it.
func (s *Spool) Resume(saved Checkpoint) (position int64, warning string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case len(s.segments) == 0 && saved.ID == "":
		return s.end, ""
	case len(s.segments) == 0:
		return s.end, "the spool is missing; any messages that it held past the checkpoint are lost"
	case saved.ID != s.id:
		return s.segments[0].start, "no checkpoint belongs to the spool, so all of it is read; any of its messages that were delivered before will repeat"
	case saved.Position < s.segments[0].start:
		return s.segments[0].start, "the spool starts after the checkpoint; the messages in between were either delivered or lost with their files"
	}
	return saved.Position, ""
}

// End returns the position after the last record.
func (s *Spool) End() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.end
}

// Size returns the bytes on disk.
func (s *Spool) Size() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.size
}

// Limit returns the most bytes that it may hold.
func (s *Spool) Limit() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.limit
}

// SetLimit changes the limit.
func (s *Spool) SetLimit(limit int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.limit = limit
}

// Write appends all of a batch or none of it. The records then survive the process, and after the
// next Sync a power cut too.
func (s *Spool) Write(batch *Batch) error {
	size := int64(len(batch.bytes))
	s.writing.Lock()
	defer s.writing.Unlock()
	last, end := s.last(), s.End()
	// Only a segment with a successor is ever deleted, so this comes even before the limit.
	if s.file == nil || last.end-last.start >= min(maxSegmentSize, s.Limit()/8) {
		var err error
		if last, err = s.startSegment(end); err != nil {
			return err
		}
	}
	if batch.messages > 0 {
		if err := s.admit(size); err != nil {
			return err
		}
	}
	batch.seal(end)
	if _, err := s.file.WriteAt(batch.bytes, end-last.start); err != nil {
		_ = s.file.Truncate(end - last.start) // If this fails too, the next write covers what is left.
		return err
	}

	s.mu.Lock()
	s.end = end + size
	s.size += size
	s.segments[len(s.segments)-1].end = s.end
	s.mu.Unlock()
	return nil
}

func (s *Spool) list() []segment {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.segments)
}

// last returns the last segment, if there is one.
func (s *Spool) last() segment {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.segments) == 0 {
		return segment{}
	}
	return s.segments[len(s.segments)-1]
}

// admit returns an error unless there is room for so many more bytes.
func (s *Spool) admit(size int64) error {
	s.mu.Lock()
	full := s.size+size > s.limit
	backlog := min(s.size, s.end-s.released)
	s.mu.Unlock()
	switch {
	case full:
		return ErrFull
	case s.free() < min(backlog, reserve):
		return errLowDisk
	}
	return nil
}

func (s *Spool) startSegment(start int64) (segment, error) {
	if err := s.fs.MkdirAll(s.dir); err != nil { // Someone may have deleted it.
		return segment{}, err
	}
	name := fmt.Sprintf("%019d-%s.v%s", start, s.id, version)
	next := segment{path: filepath.Join(s.dir, name), start: start, end: start}
	file, err := s.fs.Create(next.path)
	if err != nil {
		return next, err
	}
	s.closeSegment()
	s.file = file
	s.hold(next.path)
	s.mu.Lock()
	// An empty segment had the same name.
	s.segments = append(slices.DeleteFunc(s.segments, func(old segment) bool { return old.path == next.path }), next)
	released := s.released
	s.mu.Unlock()
	_ = s.Release(released) // The next Release tries again.
	return next, nil
}

func (s *Spool) closeSegment() {
	if s.file != nil {
		_ = s.file.Close() // Sync is what reports a failed write.
		s.file = nil
	}
}

// Sync makes what has been written survive a power cut.
func (s *Spool) Sync() error {
	s.mu.Lock()
	segments, from, to := slices.Clone(s.segments), s.synced, s.end
	s.mu.Unlock()
	created := false
	for _, segment := range segments {
		if segment.end <= from {
			continue
		}
		created = created || segment.start >= from
		file, err := s.fs.Open(segment.path)
		if err == nil {
			err = errors.Join(file.Sync(), file.Close())
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) { // It may have been released meanwhile.
			return err
		}
	}
	if created {
		if err := s.fs.SyncDir(s.dir); err != nil {
			return err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.synced = to
	return nil
}

// Release deletes the segments that end by position, except the last one.
func (s *Spool) Release(position int64) error {
	for {
		s.mu.Lock()
		s.released = max(s.released, position)
		if len(s.segments) < 2 || s.segments[0].end > position {
			s.mu.Unlock()
			return nil
		}
		first := s.segments[0]
		s.mu.Unlock()

		s.letGo(first.path)
		if err := s.fs.Remove(first.path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		s.mu.Lock()
		if s.segments[0] == first {
			s.segments, s.size = s.segments[1:], s.size-(first.end-first.start)
		}
		s.mu.Unlock()
	}
}

// Close syncs the spool. Unless heard is zero it first marks that time, in a segment of its own, so that
// no delivered message stays on disk.
func (s *Spool) Close(heard int64) error {
	defer s.letGoOfAll()
	_, _ = s.restore() // The next run reports a spool that is missing.
	s.closeSegment()
	if heard != 0 {
		var batch Batch
		batch.Add(Break, heard, nil, nil)
		_ = s.Write(&batch) // Without the mark, the next gap is reported from an earlier time.
		s.closeSegment()
	}
	return s.Sync()
}

// LastHeard returns the time of the last intact record, or zero if there is none.
func (s *Spool) LastHeard() (int64, error) {
	for _, segment := range slices.Backward(s.list()) {
		if heard, _, err := s.scan(segment.start, segment.end); heard != 0 || err != nil {
			return heard, err
		}
	}
	return 0, nil
}

// TimeAt returns the time of the last intact record before a position. It returns zero if no record
// ends there, or if the segment cannot be read.
func (s *Spool) TimeAt(position int64) int64 {
	segment, found := s.after(position - 1)
	if !found {
		return 0
	}
	last, reached, err := s.scan(segment.start, position)
	if reached != position || err != nil {
		return 0
	}
	return last
}

// scan reads the records that start between two positions. It returns the last time, and where they end.
func (s *Spool) scan(from, to int64) (last, reached int64, err error) {
	cursor := s.Cursor(from)
	defer cursor.Close()
	for cursor.Position() < to {
		record, err := cursor.Next()
		if record == nil {
			return last, cursor.Position(), err
		}
		last = cmp.Or(record.Time, last) // Damage has no time.
	}
	return last, cursor.Position(), nil
}

// after returns the first segment that ends after position.
func (s *Spool) after(position int64) (segment, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, segment := range s.segments {
		if segment.end > max(position, segment.start) {
			return segment, true
		}
	}
	return segment{}, false
}
