// Package file reads log files, one message a line.
//
// A file is known by its content, never by its name. What is saved for it is the length and hash of the
// text that was read, so a file that starts with exactly that text, under any name or compression, is
// read from there on.
package file

import (
	"context"
	"fmt"
	"path/filepath"

	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// PathField holds the path that a line was read from.
const PathField = "_file"

// Spout reads files, the oldest first. It emits _raw, _offset (the line number, from 1) and _file.
type Spout struct {
	Paths  []string `option:"paths,required" doc:"Files to read: paths, patterns such as /var/log/nginx/access.log*, or - for standard input. Any may be gzipped."`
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
	var files, read, begun int
	var size int64
	ledger := newLedger(task.Positions)
	for _, found := range list(s.Paths, false) {
		file := &logFile{entry: found}
		if err := file.open(); err != nil {
			return nil, option.Errorf("paths", "%w", err)
		}
		known, err := file.recognise(ledger)
		file.close()
		if err != nil {
			return nil, option.Errorf("paths", "%s: %w", file.path, err)
		}
		files++
		if known.whole {
			read++
			continue
		}
		size += file.info.Size()
		if known.mark.size > 0 {
			begun++
		}
	}
	if files > 0 {
		lines = append(lines, fmt.Sprintf("files: %d new, %d partly read, %d read before; at most %s to read",
			files-read-begun, begun, read, option.Size(size)))
	}
	return lines, nil
}

func pathKey(i int) string { return fmt.Sprintf("paths.%d", i) }
