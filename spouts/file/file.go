// Package file reads log files, one message a line.
//
// A file is known by its content. What is saved for it is the length and hash of the text that was read, so a
// file that starts with exactly that text, under any name or compression, is read from there on. Names and inodes
// only tell a copy from a file that happens to begin alike.
package file

import (
	"context"
	"fmt"
	"log/slog"
	"path/filepath"

	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// PathField holds the path that a line was read from.
const PathField = "_file"

// Spout reads files, the oldest first. It emits _raw, _offset (the line number, from 1) and _file.
type Spout struct {
	Paths  []string `option:"paths,required" doc:"Files to read: paths, patterns such as /var/log/nginx/access.log*, or - for standard input."`
	Follow bool     `option:"follow" doc:"Keep reading as the files grow, are rotated, or appear. Otherwise the spout ends with the files."`
}

// Declare implements [topology.Spout].
func (s *Spout) Declare(d *topology.Declaration) error {
	for i, pattern := range s.Paths {
		if _, err := filepath.Match(pattern, ""); err != nil {
			return option.Errorf(pathKey(i), "%q is not a valid pattern; close its [ or write it as \\[", pattern)
		}
	}
	d.Single = true // Two tasks could not tell that they were reading copies of one file.
	d.Stream(topology.Default,
		tuple.Field{Name: tuple.RawField, Type: tuple.String},
		tuple.Field{Name: tuple.OffsetField, Type: tuple.Int},
		tuple.Field{Name: PathField, Type: tuple.String})
	return nil
}

// Open implements [topology.Spout].
func (s *Spout) Open(_ context.Context, task *topology.Task) (topology.Reader, error) {
	pipes, notes, err := s.survey()
	if err != nil {
		return nil, err
	}
	for _, note := range notes {
		task.Log.Warn(note)
	}
	return newReader(s, task, pipes), nil
}

// Check implements [topology.Checker].
func (s *Spout) Check(_ context.Context, task *topology.Task) ([]string, error) {
	pipes, lines, err := s.survey()
	if err != nil {
		return nil, err
	}
	for _, path := range pipes {
		lines = append(lines, path+" is a pipe, so it is read once, and no position is kept")
	}
	c := newCatalog(task.Positions, slog.New(slog.DiscardHandler), s.Follow)
	for _, found := range list(s.Paths, false) {
		c.files = append(c.files, newLogFile(found))
	}
	c.attach()
	sortOldestFirst(c.files)
	files := len(c.files)
	var read, begun int
	var size int64
	for _, f := range c.files {
		if err := f.open(); err != nil {
			return nil, option.Errorf("paths", "%w", err)
		}
		more, err := c.recognise(f)
		f.close()
		switch {
		case err != nil:
			return nil, option.Errorf("paths", "%s: %w", f.path, err)
		case !more && f.info.Size() > 0:
			read++
			continue
		case f.record != nil:
			begun++
		}
		size += f.info.Size()
	}
	if files > 0 {
		lines = append(lines, fmt.Sprintf("files: %d new, %d partly read, %d read before; at most %s to read",
			files-read-begun, begun, read, option.Size(size)))
	}
	return lines, nil
}

func pathKey(i int) string { return fmt.Sprintf("paths.%d", i) }
