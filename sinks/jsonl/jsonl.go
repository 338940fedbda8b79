// Package jsonl is a sink that writes one JSON object per row, to a file or standard output.
package jsonl

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"sync"

	"github.com/downspout-go/downspout/batching"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// Sink writes JSON lines. To a file it is exactly-once; to standard output or a pipe, at-least-once.
type Sink struct {
	Path   string          `option:"path" default:"-" doc:"The file to append to, or - for standard output. It is opened for each batch, so it can be rotated."`
	Fields []string        `option:"fields" doc:"The fields to write. By default all but the facts about the source, such as _topic."`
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
	for _, name := range s.Fields {
		if _, err := input.Lookup(name); err != nil {
			return option.Under("fields", err)
		}
	}
	return nil
}

// Check implements topology.Checker.
func (s *Sink) Check(context.Context, *topology.Task) ([]string, error) {
	if !s.isFile() {
		return []string{"at least once, to a stream"}, nil
	}
	if _, err := os.Stat(filepath.Dir(s.Path)); err != nil {
		return nil, option.Under("path", err)
	}
	return []string{"exactly once, to " + s.Path}, nil
}

func (s *Sink) isFile() bool {
	info, err := os.Stat(s.Path)
	return s.Path != "-" && (err != nil || info.Mode().IsRegular())
}

// Open implements topology.Bolt.
func (s *Sink) Open(_ context.Context, task *topology.Task) (topology.Executor, error) {
	target := batching.Target{Columns: batching.Columns(task.Input)}
	if len(s.Fields) > 0 {
		target.Columns = nil
		for _, name := range s.Fields {
			target.Columns = append(target.Columns, batching.Column{Name: name})
		}
	}
	switch {
	case s.Stdout != nil && s.Path == "-":
		target.Writer = NewPrinter(s.Stdout)
	case s.Path == "-" || task.DryRun:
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
		target.Writer, target.Window = &appender{path: s.Path, dir: task.Dir}, remembered
		_ = file.Close() // Nothing was written.
	}
	return batching.Open(task, s.Batch, target)
}

type pipe struct {
	*Printer
	io.Closer
}

// A Printer is a courier that writes JSON lines to a stream. It is safe for concurrent use.
type Printer struct {
	mu   sync.Mutex
	to   io.Writer
	text []byte
}

// NewPrinter returns a Printer that writes to w.
func NewPrinter(w io.Writer) *Printer { return &Printer{to: w} }

// Deliver implements topology.Courier.
func (p *Printer) Deliver(ctx context.Context, batch topology.Batch) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, frame := range batch.Frames {
		p.text = appendLines(p.text[:0], frame)
		if err := p.write(ctx); err != nil {
			return err
		}
	}
	return nil
}

// write gives up when ctx ends, since a pipe that nobody reads would keep the process from stopping.
func (p *Printer) write(ctx context.Context) error {
	text, written := p.text, make(chan error, 1)
	go func() {
		_, err := p.to.Write(text)
		written <- err
	}()
	select {
	case err := <-written:
		return err
	case <-ctx.Done():
		p.text = nil // The write still has it.
		return ctx.Err()
	}
}

func appendLines(text []byte, frame *tuple.Frame) []byte {
	for row := range frame.Len() {
		text = append(frame.Tuple(row).AppendJSON(text), '\n')
	}
	return text
}
