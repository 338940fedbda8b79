package file

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"time"
)

const (
	// deletedKept is how many deleted files are remembered, in case they were only moved and come back.
	deletedKept = 1000
	// unseenKept is how long a followed file is remembered if its folder cannot be seen, as on a disk that is
	// not mounted.
	unseenKept = 30 * 24 * time.Hour
)

// findStrays looks, at the start, for followed files that were renamed to something that no pattern matches.
func (r *reader) findStrays() {
	wanted := map[uint32]*record{}
	folders := map[string]bool{}
	for saved := range r.ledger.records {
		if saved.owner != nil || saved.path == "" {
			continue
		}
		if !r.spout.follows(saved.path) { // The config has changed.
			saved.path = ""
			saved.set(left, true)
			continue
		}
		wanted[saved.File] = saved
		folders[filepath.Dir(saved.path)] = true
	}
	for _, f := range r.files {
		delete(wanted, f.id)
	}
	for folder := range folders {
		names, _ := os.ReadDir(folder) // What is not found is reported as a gap.
		for _, name := range names {
			path := filepath.Join(folder, name.Name())
			info, err := name.Info()
			if err != nil || !info.Mode().IsRegular() {
				continue
			}
			f := newLogFile(entry{path: path, info: info, rotated: true})
			f.unlisted = true
			f.record = wanted[f.id]
			if f.record != nil && f.hasItsText() && f.open() == nil {
				f.record.owner = f
				r.files = append(r.files, f)
				r.alike.put(f)
				delete(wanted, f.id)
			}
		}
	}
}

// drop lets go of a file that is neither listed nor open. Paths are those that are listed.
func (r *reader) drop(f *logFile, paths map[string]bool) {
	saved := f.record
	isUnread := f.due && !f.isUnchanged()
	r.detach(f)
	switch {
	case saved != nil && isUnread:
		saved.path = f.path
	case saved != nil && saved.Stamp != 0:
		saved.set(left, true)
	case isUnread && f.info.Size() > 0 && !r.isHistory(f):
		for _, format := range compressions {
			if paths[f.path+format.suffix] {
				return
			}
		}
		r.reportGap("a file went away before it could be read", f.path)
	}
}

// settleMissing deals, at the end of a round, with the records whose text no file has.
func (r *reader) settleMissing() {
	mayForget := r.rounds == 1
	for saved := range r.ledger.records {
		if saved.owner != nil || saved.goneAt != 0 {
			continue
		}
		if !saved.missing && r.patient { // One listing can miss a file that is being renamed.
			saved.missing = true
			continue
		}
		if slices.ContainsFunc(r.ledger.byMark[saved.mark], func(other *record) bool { return other.owner != nil }) {
			r.ledger.remove(saved) // A copy has it.
			continue
		}
		if path := r.mayHaveGrown(saved); path != "" {
			r.reportGap("a file was deleted, emptied or rotated to a name that paths does not match; "+
				"any lines that were added to it since it was last read are lost", path)
		}
		saved.goneAt = time.Now().Unix()
		saved.path = ""
		r.ledger.changed[saved] = true
		mayForget = true
	}
	if mayForget {
		r.forget()
	}
}

// mayHaveGrown returns the path of a missing file if it could have had more than was read, and otherwise "".
func (r *reader) mayHaveGrown(saved *record) string {
	if saved.path != "" || saved.is(left) || saved.is(repeated) || !r.follow {
		return saved.path
	}
	// It had been quiet for long. If another has its name, it was a log in use all the same.
	for _, f := range r.files {
		if nameHash(f.path) == saved.Name {
			return f.path
		}
	}
	return ""
}

func (r *reader) reportGap(what, path string) {
	r.log.Error("gap: "+what, "file", path)
	r.task.Meter("gaps_total").Add(1)
}

// forget removes the records of files that were deleted, but for the latest.
func (r *reader) forget() {
	var gone []*record
	for saved := range r.ledger.records {
		if saved.goneAt != 0 {
			gone = append(gone, saved)
		}
	}
	if len(gone) <= deletedKept {
		return
	}
	folders, unlisted := r.surroundings()
	gone = slices.DeleteFunc(gone, func(saved *record) bool {
		if folders[saved.Folder] {
			return unlisted[saved.Name]
		}
		return !r.follow || time.Since(time.Unix(saved.goneAt, 0)) < unseenKept
	})
	slices.SortFunc(gone, func(a, b *record) int { return cmp.Compare(b.goneAt, a.goneAt) })
	for _, saved := range gone[min(len(gone), deletedKept):] {
		r.ledger.remove(saved)
	}
}

// surroundings returns the IDs of the folders that the patterns reach, and the hashes of the paths in them that
// no pattern matches. A file there was not deleted; only this run does not ask for it.
func (r *reader) surroundings() (folders, unlisted map[uint32]bool) {
	folders, unlisted = map[uint32]bool{}, map[uint32]bool{}
	seen := map[string]bool{}
	for _, pattern := range r.spout.Paths {
		for _, folder := range expand(filepath.Dir(pattern)) {
			if seen[folder] {
				continue
			}
			seen[folder] = true
			names, err := os.ReadDir(folder)
			if err == nil {
				folders[folderID(folder)] = true
			}
			for _, name := range names {
				unlisted[nameHash(filepath.Join(folder, name.Name()))] = true
			}
		}
	}
	for _, f := range r.files {
		delete(unlisted, nameHash(f.path))
	}
	return folders, unlisted
}
