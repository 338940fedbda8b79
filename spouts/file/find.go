package file

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/downspout-go/downspout/option"
)

const standardInput = "-"

// rotatedName splits access.log.1, access.log.2.gz or access.log-20260310 after the log's own name.
var rotatedName = regexp.MustCompile(`^(.+?)[._-][0-9][0-9._-]*(\.gz|\.xz|\.zst|\.bz2)?$`)

// An entry is a regular file as it was when it was listed.
type entry struct {
	path string
	info fs.FileInfo
	// rotated marks a file that its writer has left, or is about to.
	rotated bool
	// beside is set for a rotated file that no pattern matches, to the pattern that matches its log.
	beside string
}

// survey refuses a pattern that gives nothing to read, and returns the pipes, which cannot be read twice.
func (s *Spout) survey() (pipes, notes []string, err error) {
	for i, pattern := range s.Paths {
		var usable bool
		var folder string
		for _, path := range expand(pattern) {
			switch info, err := os.Stat(path); {
			case path == standardInput, err == nil && !info.IsDir() && !info.Mode().IsRegular():
				usable, pipes = true, append(pipes, path)
			case err == nil && info.IsDir():
				folder = path
			case err == nil:
				usable = true
			case !errors.Is(err, fs.ErrNotExist):
				return nil, nil, option.Errorf(pathKey(i), "%w", err)
			}
		}
		_, unlisted := os.ReadDir(filepath.Dir(pattern))
		switch {
		case usable:
		case folder != "" && (folder == pattern || !s.Follow):
			return nil, nil, option.Errorf(pathKey(i), "%s is a folder; name the files in it, such as %s", folder, filepath.Join(folder, "*.log"))
		case errors.Is(unlisted, fs.ErrPermission):
			return nil, nil, option.Errorf(pathKey(i), "%w", unlisted)
		case s.Follow:
			notes = append(notes, fmt.Sprintf("no file matches %s yet; waiting for one", pattern))
		default:
			return nil, nil, option.Errorf(pathKey(i), "no file matches %s", pattern)
		}
	}
	return pipes, notes, nil
}

// follows reports whether a path is one that the patterns match, or a rotation of one.
func (s *Spout) follows(path string) bool {
	return s.Follow && slices.ContainsFunc(s.Paths, func(pattern string) bool {
		matches, _ := filepath.Match(filepath.Clean(pattern)+"*", filepath.Clean(path))
		return matches || pattern == path
	})
}

// expand returns the paths that a pattern matches. A name that the shell has expanded may hold a [ of its own.
func expand(pattern string) []string {
	if _, err := os.Lstat(pattern); pattern == standardInput || err == nil {
		return []string{pattern}
	}
	paths, _ := filepath.Glob(pattern) // Declare has checked the pattern.
	return paths
}

// list returns the regular files that the patterns match, and on request those that they were rotated to.
func list(patterns []string, withRotated bool) []entry {
	var entries []entry
	listed := map[string]bool{standardInput: true}
	add := func(found entry) {
		if listed[found.path] {
			return
		}
		listed[found.path] = true
		var err error
		if found.info, err = os.Stat(found.path); err == nil && found.info.Mode().IsRegular() {
			entries = append(entries, found)
		}
	}
	for _, pattern := range patterns {
		for _, path := range expand(pattern) {
			add(entry{path: path})
		}
	}
	for i, found := range entries {
		entries[i].rotated = listed[rotatedFrom(found.path)]
	}
	if !withRotated {
		return entries
	}
	for _, pattern := range patterns {
		paths, _ := filepath.Glob(pattern + `[._\-][0-9]*`)
		for _, path := range paths {
			if rotatedFrom(path) != "" {
				add(entry{path: path, rotated: true, beside: pattern})
			}
		}
	}
	return entries
}

// rotatedFrom returns the log that path is named as a rotation of, or "".
func rotatedFrom(path string) string {
	folder, name := filepath.Split(path)
	if parts := rotatedName.FindStringSubmatch(name); parts != nil {
		return folder + parts[1]
	}
	return ""
}

// sortOldestFirst orders files by when they were last written. Files of one age keep their order,
// but that a log comes after its rotations.
func sortOldestFirst(files []*logFile) {
	live := func(f *logFile) int {
		if f.rotated {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(files, func(a, b *logFile) int {
		return cmp.Or(a.info.ModTime().Compare(b.info.ModTime()), live(a)-live(b))
	})
}
