package file

import (
	"os"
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
)

// scan brings the list of files up to date, and queues those that have changed.
//
// A file is read only up to the size that it had before the folder was listed, and the oldest first. So
// when a log is copied and then truncated, the copy is seen before any line that it lacks has been read.
func (r *reader) scan(out topology.SpoutOutput) {
	byPath := make(map[string]*logFile, len(r.files))
	for _, f := range r.files {
		byPath[f.path] = f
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

	known, listed, paths := r.files, map[*logFile]bool{}, map[string]bool{}
	for _, found := range entries {
		same := func(f *logFile) bool { return f != nil && os.SameFile(f.info, found.info) }
		f := byPath[found.path]
		if !same(f) {
			if i := slices.IndexFunc(known, same); i >= 0 {
				f = known[i]
			} else {
				f = &logFile{entry: found, due: true, quietSince: found.info.ModTime()}
				r.files = append(r.files, f)
			}
		}
		if f.handle == nil {
			f.update(found.info)
		}
		f.path, f.rotated, f.beside = found.path, found.rotated, found.beside
		listed[f], paths[f.path] = true, true
	}

	r.files = slices.DeleteFunc(r.files, func(f *logFile) bool { return !listed[f] && f.handle == nil })
	for path := range byPath {
		if !paths[path] {
			r.task.SetLag(path, topology.Ended)
		}
	}
	for _, f := range r.files {
		if !listed[f] && !f.rotated {
			f.rotated, f.quietSince = true, time.Now()
		}
		if f.due || f.handle != nil && f.finished() {
			r.queue = append(r.queue, f)
			r.task.SetLag(f.path, topology.Behind)
		}
	}
	sortOldestFirst(r.queue)
}

func (f *logFile) update(info os.FileInfo) {
	if info.Size() != f.info.Size() || !info.ModTime().Equal(f.info.ModTime()) {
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

func (r *reader) isHistory(f *logFile) bool {
	return f.beside != "" && f.info.ModTime().UnixNano() <= r.history[f.beside]
}
