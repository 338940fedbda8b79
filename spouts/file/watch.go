package file

import (
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/downspout-go/downspout/topology"
)

const (
	pollInterval = 250 * time.Millisecond

	// A followed file counts as finished once it has been quiet for this long: it is closed, and a last
	// line with no line break is emitted. A writer with a buffer may sit on half a line for a good while.
	livePatience    = time.Hour
	rotatedPatience = time.Minute

	// maxHeld is how many files are opened ahead of their turn, so that deleting them loses nothing.
	maxHeld = 500
)

// scan brings the list of files up to date, and queues those that have changed.
//
// A file is read only up to the size that it had before the folder was listed, and the oldest first. So
// when a log is copied and then truncated, the copy is seen before any line that it lacks has been read.
func (r *reader) scan(out topology.SpoutOutput) {
	before := make(map[string]bool, len(r.files))
	for _, f := range r.files {
		before[f.path] = true
		if f.handle != nil {
			if info, err := f.handle.Stat(); err == nil {
				f.update(info)
			}
		}
	}
	entries := list(r.spout.Paths, r.spout.Follow)
	if r.spout.Follow && r.history == nil {
		r.settleHistory(entries, out)
	}
	paths := r.merge(entries)
	if r.rounds == 1 {
		r.attach()
		r.findStrays()
	}
	r.files = slices.DeleteFunc(r.files, func(f *logFile) bool {
		isGone := f.unlisted && f.handle == nil
		if isGone {
			r.drop(f, paths)
		}
		return isGone
	})
	for path := range before {
		if !paths[path] {
			r.task.SetLag(path, topology.Ended)
		}
	}
	for _, f := range r.files {
		if f.unlisted && !f.rotated {
			f.rotated, f.quietSince = true, time.Now()
		}
		if f.due || f.handle != nil && f.finished() {
			r.queue = append(r.queue, f)
			r.task.SetLag(f.path, topology.Behind)
		}
	}
	sortOldestFirst(r.queue)
	r.hold()
}

// merge finds each entry among the known files, or adds it. It returns the paths that they now have.
func (r *reader) merge(entries []entry) (paths map[string]bool) {
	known := make(map[inode]*logFile, len(r.files))
	for _, f := range r.files {
		known[inodeOf(f.info)] = f
		f.unlisted = true
	}
	paths = make(map[string]bool, len(entries))
	folders := map[string]uint32{}
	for _, found := range entries {
		f := known[inodeOf(found.info)]
		// A file that is not open may have been deleted, and its inode given to a new one.
		if f != nil && f.handle == nil && stampChanged(f.info, found.info) && f.id != fileID(found.path, found.info) {
			f = nil
		}
		switch {
		case f == nil:
			f = newLogFile(found)
			known[inodeOf(found.info)] = f
			r.files = append(r.files, f)
		case !f.unlisted: // It is a second name for a file that has been listed already.
			continue
		case f.handle == nil:
			f.update(found.info)
		}
		if f.folder == 0 || f.path != found.path {
			folder := filepath.Dir(found.path)
			if folders[folder] == 0 {
				folders[folder] = folderID(folder)
			}
			f.folder = folders[folder]
			f.due = f.due || f.path != found.path // Its record is to get the new name.
		}
		f.path, f.rotated, f.beside = found.path, found.rotated, found.beside
		f.unlisted = false
		paths[f.path] = true
	}
	return paths
}

// hold opens the first of the files that wait to be read.
func (r *reader) hold() {
	held := 0
	for _, f := range r.queue {
		if held < maxHeld && f.handle == nil && !f.isUnchanged() && f.open() == nil { // Its turn reports an error.
			held++
		}
	}
}

func stampChanged(was, is os.FileInfo) bool {
	return was.Size() != is.Size() || !was.ModTime().Equal(is.ModTime())
}

func (f *logFile) update(info os.FileInfo) {
	if stampChanged(f.info, info) {
		f.due, f.quietSince = true, info.ModTime()
	}
	f.info = info
}

func (f *logFile) finished() bool {
	quiet := time.Since(f.quietSince)
	return quiet > livePatience || f.rotated && quiet > rotatedPatience
}

// settleHistory learns, for each pattern, the age of the newest file that had been rotated out of it
// when it was first followed. Such files were not asked for, unlike those that are rotated later.
func (r *reader) settleHistory(entries []entry, out topology.SpoutOutput) {
	r.history = map[string]int64{}
	for _, pattern := range r.spout.Paths {
		key := "rotated before " + pattern
		position, saved := r.task.Positions[key]
		if !saved {
			for _, found := range entries {
				if found.beside == pattern {
					position.Offset = max(position.Offset, found.info.ModTime().UnixNano())
				}
			}
			out.SetPosition(key, position)
		}
		r.history[pattern] = position.Offset
	}
}

func (c *catalog) isHistory(f *logFile) bool {
	return f.beside != "" && f.info.ModTime().UnixNano() <= c.history[f.beside]
}
