package native

import (
	"encoding/binary"

	"github.com/downspout-go/downspout/internal/short"
)

// chunkSize keeps the buffer in a core's cache between filling and sending it.
const chunkSize = 256 << 10

// A Block is rows that the server takes, and deduplicates, as one.
type Block struct {
	Rows    int
	Columns []Column
}

// A Column is a named part of a block.
type Column struct {
	Name string
	*Encoder
}

// A Writer passes encoded data on in chunks. The zero Writer is ready for use, and keeps its buffer.
type Writer struct {
	buffer []byte
	send   func(chunk []byte) error
	err    error
}

// Block sends a block as the Native format has it or, for the TCP protocol, with what that adds.
func (w *Writer) Block(block Block, tcp bool, send func(chunk []byte) error) error {
	w.start(send)
	if tcp {
		w.bytes([]byte{0}) // The block's info has no fields.
	}
	w.number(len(block.Columns))
	w.number(block.Rows)
	for _, column := range block.Columns {
		for _, text := range [...]string{column.Name, column.Wire} {
			w.number(len(text))
			w.bytes([]byte(text))
		}
		if tcp {
			w.bytes([]byte{0}) // The column has no special serialization.
		}
		if block.Rows > 0 {
			w.bytes(column.prefix)
			column.write(w)
		}
	}
	w.flush()
	return w.err
}

// Append appends the data of one column that has rows to dst.
func (w *Writer) Append(dst []byte, encoder *Encoder) []byte {
	w.start(func(chunk []byte) error {
		dst = append(dst, chunk...)
		return nil
	})
	w.bytes(encoder.prefix)
	encoder.write(w)
	w.flush()
	return dst
}

func (w *Writer) start(send func([]byte) error) {
	if w.buffer == nil {
		w.buffer = make([]byte, 0, chunkSize)
	}
	w.send, w.err = send, nil
}

func (w *Writer) flush() {
	if w.err == nil && len(w.buffer) > 0 {
		w.err = w.send(w.buffer)
	}
	w.buffer = w.buffer[:0]
}

func (w *Writer) bytes(data []byte) {
	for len(data) > chunkSize-len(w.buffer) {
		room := chunkSize - len(w.buffer)
		w.buffer, data = append(w.buffer, data[:room]...), data[room:]
		w.flush()
	}
	w.buffer = append(w.buffer, data...)
}

func (w *Writer) number(n int) {
	var encoded [binary.MaxVarintLen64]byte
	w.bytes(binary.AppendUvarint(encoded[:0], uint64(n)))
}

func (w *Writer) strings(joined []byte, ends []uint32) {
	buffer, at, start := w.buffer[:chunkSize], len(w.buffer), 0
	for _, next := range ends {
		end := int(next)
		size := end - start
		switch {
		case size <= short.Size && start+short.Size <= len(joined) && at+1+short.Size <= chunkSize:
			buffer[at] = byte(size)
			short.Copy((*[short.Size]byte)(buffer[at+1:]), (*[short.Size]byte)(joined[start:]))
			at, start = at+1+size, end
			continue
		case size >= 1<<14 || at+size+2 > chunkSize:
			w.buffer = buffer[:at]
			w.number(size)
			w.bytes(joined[start:end])
			at, start = len(w.buffer), end
			continue
		case size < 1<<7:
			buffer[at] = byte(size)
			at++
		default:
			buffer[at], buffer[at+1] = byte(size)|1<<7, byte(size>>7)
			at += 2
		}
		at += copy(buffer[at:], joined[start:end])
		start = end
	}
	w.buffer = buffer[:at]
}
