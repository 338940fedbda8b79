package file

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// A pipe is a source that can be read only once, such as standard input. It is read on a goroutine
// of its own, because nothing can interrupt such a read.
type pipe struct {
	path   string
	lines  *splitter
	chunks chan []byte
	err    error // set before chunks is closed
	closed <-chan struct{}
	buffer []byte
	unread []byte
}

func (p *pipe) Write(chunk []byte) (int, error) {
	select {
	case p.chunks <- append([]byte(nil), chunk...):
		return len(chunk), nil
	case <-p.closed:
		return 0, io.ErrClosedPipe
	}
}

func (p *pipe) pump() {
	defer close(p.chunks)
	source := os.Stdin
	if p.path != standardInput {
		if source, p.err = os.Open(p.path); p.err != nil {
			return
		}
		defer source.Close()
	}
	if _, err := io.Copy(p, decode(source, readSize)); err != nil {
		p.err = fmt.Errorf("%s: %w", p.path, err)
	}
}

// next emits the lines that have arrived, and returns io.EOF after the last.
func (p *pipe) next(ctx context.Context, out topology.SpoutOutput) error {
	if p.chunks == nil {
		p.chunks = make(chan []byte, 128)
		go p.pump()
	}
	if len(p.unread) == 0 {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case chunk, open := <-p.chunks:
			if !open && p.err != nil {
				return p.err
			}
			if !open {
				p.lines.flush(outputFor(p.path, 0, out))
				return io.EOF
			}
			p.buffer = append(p.buffer[:0], chunk...)
		}
		for len(p.chunks) > 0 && len(p.buffer) < tuple.FrameBytes {
			p.buffer = append(p.buffer, <-p.chunks...)
		}
		p.unread = p.buffer
	}
	p.unread = p.lines.split(p.unread, outputFor(p.path, 0, out))
	return nil
}
