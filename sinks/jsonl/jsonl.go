// Package jsonl is a sink that writes one JSON object per row, to a file or standard output.
package jsonl

import (
	"context"
	"io"
	"os"
	"path/filepath"

	"github.com/downspout-go/downspout/batching"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/sinks/internal/fields"
	"github.com/downspout-go/downspout/topology"
)

// Sink writes JSON lines. To a file it is exactly-once; to standard output or a pipe, at-least-once.
type Sink struct {
	Path   string          `option:"path" default:"-" doc:"The file to append to, or - for standard output. It is opened for each batch, so it can be rotated."`
	Fields []string        `option:"fields" doc:"The fields to write. By default, all that do not start with _."`
	Batch  batching.Limits `option:"batch" doc:"When rows are written."`
	// Stdout replaces standard output.
	Stdout io.Writer
}

// Needs implements topology.Needer.
func (s *Sink) Needs(context.Context, topology.Inquiry) (topology.Demand, error) {
	return topology.Demand{Rest: len(s.Fields) == 0}.With(s.Fields...), nil
}

// Declare implements topology.Bolt.
func (s *Sink) Declare(d *topology.Declaration) error {
	d.Single = true
	input, err := d.Input()
	if err != nil {
		return err
	}
	_, err = fields.Columns(input, s.Fields)
	return err
}

// Check implements topology.Checker.
func (s *Sink) Check(_ context.Context, task *topology.Task) ([]string, error) {
	if info, err := os.Stat(s.Path); err == nil && info.IsDir() {
		return nil, option.Errorf("path", "%s is a folder; name a file in it", s.Path)
	}
	if !s.isFile() {
		return []string{"at least once, to a stream"}, nil
	}
	if _, err := os.Stat(filepath.Dir(s.Path)); err != nil {
		return nil, option.Under("path", err)
	}
	switch {
	case task.Shared && !canNoteBeside(s.Path):
		return []string{"at least once, to " + s.Path + "; for exactly once, let Downspout write to its folder"}, nil
	case task.Shared:
		return []string{"exactly once, to " + s.Path + ", if that is the same file for every copy"}, nil
	}
	return []string{"exactly once, to " + s.Path}, nil
}

func (s *Sink) isFile() bool {
	info, err := os.Stat(s.Path)
	return s.Path != "-" && (err != nil || info.Mode().IsRegular())
}

// Open implements topology.Bolt.
func (s *Sink) Open(_ context.Context, task *topology.Task) (topology.Executor, error) {
	columns, err := fields.Columns(task.Input, s.Fields)
	if err != nil {
		return nil, err
	}
	target := batching.Target{Columns: columns}
	switch {
	case s.Stdout != nil && s.Path == "-":
		target.Writer = NewPrinter(s.Stdout)
	case s.Path == "-" || task.DryRun: // A dry run must not create the file.
		target.Writer = NewPrinter(os.Stdout)
	default:
		file, err := openToAppend(s.Path)
		if err != nil {
			return nil, option.Under("path", err)
		}
		if !s.isFile() {
			target.Writer = pipe{NewPrinter(file), file}
			break
		}
		target.Writer, target.Window = newAppender(s.Path, task), remembered
		_ = file.Close() // Nothing was written.
	}
	return batching.Open(task, s.Batch, target)
}

type pipe struct {
	*Printer
	io.Closer
}
