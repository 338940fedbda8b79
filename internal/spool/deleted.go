package spool

import (
	"errors"
	"io"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/downspout-go/downspout/internal/disk"
)

// A spool holds its segments open, so that they can still be read, and written again, if someone deletes them.

// maxHeld leaves file descriptors for everything else. It is twice the segments of a spool of the default size.
const maxHeld = 1024

func (s *Spool) hold(path string) {
	s.letGo(path)
	s.holding.Lock()
	defer s.holding.Unlock()
	if len(s.held) >= maxHeld {
		return
	}
	if file, err := s.fs.Open(path); err == nil {
		s.held[path] = file
	}
}

func (s *Spool) letGo(path string) {
	s.holding.Lock()
	defer s.holding.Unlock()
	if file := s.held[path]; file != nil {
		_ = file.Close() // It was only read.
		delete(s.held, path)
	}
}

func (s *Spool) letGoOfAll() {
	for _, segment := range s.list() {
		s.letGo(segment.path)
	}
}

func (s *Spool) readHeld(path string, into []byte, offset int64) (int, error) {
	s.holding.Lock()
	defer s.holding.Unlock()
	if s.held[path] == nil {
		return 0, fs.ErrNotExist
	}
	return s.held[path].ReadAt(into, offset)
}

// restore writes the segments again that someone has deleted, and returns how many those were. It may be called
// beside Write.
func (s *Spool) restore() (count int, err error) {
	segments := s.list()
	found, err := s.fs.List(s.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return 0, err
	}
	for _, segment := range slices.Backward(segments) { // The last first, since it is still being written.
		name := filepath.Base(segment.path)
		if slices.ContainsFunc(found, func(entry disk.Entry) bool { return entry.Name == name }) {
			continue
		}
		restored, err := s.copyBack(s.seal(segment))
		if err != nil {
			return count, err
		}
		if restored {
			count++
		}
	}
	return count, nil
}

// seal ends the writing to a segment, and returns it with its final size.
func (s *Spool) seal(old segment) segment {
	s.writing.Lock()
	defer s.writing.Unlock()
	if s.last().path == old.path {
		s.closeSegment()
	}
	if now, found := s.after(old.start); found && now.path == old.path {
		return now
	}
	return segment{} // It is empty, or has been released.
}

func (s *Spool) copyBack(deleted segment) (restored bool, err error) {
	s.holding.Lock()
	held := s.held[deleted.path]
	s.holding.Unlock()
	if held == nil {
		return false, nil
	}
	content, err := io.ReadAll(io.NewSectionReader(held, 0, deleted.end-deleted.start))
	if err == nil {
		err = s.fs.MkdirAll(s.dir)
	}
	if err == nil {
		err = disk.WriteFile(s.fs, deleted.path, content)
	}
	if err == nil {
		s.hold(deleted.path)
	}
	if now, _ := s.after(deleted.start); now.path != deleted.path { // It was released meanwhile.
		s.letGo(deleted.path)
		_ = s.fs.Remove(deleted.path) // A leftover is released by the next run.
		return false, nil
	}
	return err == nil, err
}
