package jsonl

import (
	"context"
	"io"
	"sync"

	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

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
