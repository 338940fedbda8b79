package spool

import (
	"errors"
	"io"
	"io/fs"

	"github.com/downspout-go/downspout/internal/disk"
)

const readSize = 256 << 10

// A Cursor reads a spool's records in order, on one goroutine.
type Cursor struct {
	spool    *Spool
	position int64
	segment  segment
	file     disk.File
	buffer   []byte
	ahead    []byte // what has been read from position on
	record   Record
}

// Cursor returns a cursor at position.
func (s *Spool) Cursor(position int64) *Cursor { return &Cursor{spool: s, position: position} }

// Position returns where the next record starts.
func (c *Cursor) Position() int64 { return c.position }

// Rewind goes back to the position of the record that was read last, so that it is read again.
func (c *Cursor) Rewind(position int64) {
	c.Close()
	*c = Cursor{spool: c.spool, position: position, buffer: c.buffer}
}

// Next returns a record that is valid until the next call, or nil at the end of what has been written.
func (c *Cursor) Next() (*Record, error) {
	if c.position >= c.segment.end {
		next, found := c.spool.after(c.position)
		if !found {
			return nil, nil
		}
		if next.path != c.segment.path {
			c.Close()
		}
		c.segment = next
		if c.position < next.start {
			return c.damage(next.start), nil
		}
	}
	for start := c.position; ; c.advance(1) {
		size, err := c.decode()
		switch {
		case errors.Is(err, io.EOF) || errors.Is(err, fs.ErrNotExist):
			c.position = start
			return c.damage(c.segment.end), nil
		case err != nil:
			c.position, c.ahead = start, nil
			return nil, err
		case size > 0 && c.position == start:
			c.advance(size)
			return &c.record, nil
		case size > 0:
			c.record = Record{Kind: Damage, Position: start}
			return &c.record, nil
		}
	}
}

// decode returns the size of the record at the position, 0 if no intact one starts there, or io.EOF if
// no further one fits in the segment.
func (c *Cursor) decode() (int, error) {
	if len(c.ahead) < headerSize {
		if err := c.read(headerSize); err != nil {
			return 0, err
		}
	}
	size := recordSize(c.ahead, c.position)
	if len(c.ahead) < size {
		if err := c.read(size); err != nil {
			return 0, err
		}
	}
	if size == 0 || !c.record.decode(c.ahead[:size], c.position) {
		return 0, nil
	}
	return size, nil
}

// read buffers at least size bytes from the position on.
func (c *Cursor) read(size int) error {
	if len(c.buffer) < size {
		c.buffer = make([]byte, max(2*size, readSize))
	}
	wanted := min(int64(max(size, readSize)), c.segment.end-c.position)
	n, err := c.readAt(c.buffer[:wanted], c.position-c.segment.start)
	c.ahead = c.buffer[:n]
	if n >= size {
		return nil
	}
	if err == nil {
		return io.EOF
	}
	return err
}

func (c *Cursor) readAt(into []byte, offset int64) (int, error) {
	if c.file == nil {
		file, err := c.spool.fs.Open(c.segment.path)
		if errors.Is(err, fs.ErrNotExist) {
			return c.spool.readHeld(c.segment.path, into, offset)
		}
		if err != nil {
			return 0, err
		}
		c.file = file
	}
	return c.file.ReadAt(into, offset)
}

func (c *Cursor) advance(n int) { c.position, c.ahead = c.position+int64(n), c.ahead[n:] }

func (c *Cursor) damage(end int64) *Record {
	c.record = Record{Kind: Damage, Position: c.position}
	c.position, c.ahead = end, nil
	return &c.record
}

// Close closes the file being read.
func (c *Cursor) Close() {
	if c.file != nil {
		_ = c.file.Close() // It was only read.
		c.file = nil
	}
}
