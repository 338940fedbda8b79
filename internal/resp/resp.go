// Package resp reads Redis's replies, in protocol version 2, without allocating and in bounded memory.
package resp

import (
	"bytes"
	"fmt"
	"io"
	"strconv"
)

const (
	firstBuffer = 16 << 10
	// BulkRead is how much is read at a time, unless a larger string is on its way.
	BulkRead = 256 << 10
	// HeadSize is how much is kept of a string that is over the limit.
	HeadSize = 4 << 10
	maxLine  = 16 << 10
)

// The types of value.
const (
	Array   = '*'
	Bulk    = '$'
	Integer = ':'
	Status  = '+'
)

// An Error is Redis's refusal of a command.
type Error string

func (e Error) Error() string { return string(e) }

// RedisError makes it a go-redis Error.
func (Error) RedisError() {}

// A Reader reads one value, or the header of one array, at a time. After a fault, which may be an
// [Error], its methods return zero values and Err says why. What they return is valid until the next call.
type Reader struct {
	source   io.Reader
	limit    int
	buffer   []byte
	from, to int
	head     []byte
	err      error
}

// NewReader returns a Reader that keeps strings of up to limit bytes whole. The limit is at least HeadSize.
func NewReader(source io.Reader, limit int) *Reader {
	return &Reader{source: source, limit: limit, buffer: make([]byte, firstBuffer)}
}

// Err returns the first fault.
func (r *Reader) Err() error { return r.err }

// Refusal returns the fault if it is an [Error], and then lets reading go on with the next value.
func (r *Reader) Refusal() error {
	refusal, is := r.err.(Error) //nolint:errorlint // It is never wrapped here.
	if !is {
		return nil
	}
	r.err = nil
	return refusal
}

// Peek returns the type of the next value.
func (r *Reader) Peek() byte {
	if r.err != nil || r.from == r.to && !r.fill(1) {
		return 0
	}
	return r.buffer[r.from]
}

// Consume reads past text if it is next, and has already arrived.
func (r *Reader) Consume(text []byte) bool {
	if r.err != nil || !bytes.HasPrefix(r.buffer[r.from:r.to], text) {
		return false
	}
	r.from += len(text)
	return true
}

// Array returns the length of an array, whose items follow. A null has -1.
func (r *Reader) Array() int { return int(r.number(Array)) }

// Int returns an integer.
func (r *Reader) Int() int64 { return r.number(Integer) }

// Bytes returns a string, or nil for a null. Of one that is over the limit it returns only the head.
func (r *Reader) Bytes() (value []byte, whole bool) {
	size := int(r.number(Bulk))
	switch {
	case r.err != nil || size < 0:
		return nil, true
	case size > r.limit:
		return r.cut(size), false
	case r.to-r.from < size+2 && !r.fill(size+2):
		return nil, true
	}
	value = r.buffer[r.from : r.from+size]
	r.from += size + 2
	return value, true
}

// Skip reads past n values of any type.
func (r *Reader) Skip(n int) {
	for ; n > 0 && r.err == nil; n-- {
		switch r.Peek() {
		case Array:
			n += max(r.Array(), 0)
		case Bulk:
			r.Bytes()
		default:
			r.line()
		}
	}
}

func (r *Reader) cut(size int) []byte {
	if !r.fill(HeadSize) {
		return nil
	}
	r.head = append(r.head[:0], r.buffer[r.from:][:HeadSize]...)
	for left := size + 2; left > 0; {
		if !r.fill(1) {
			return nil
		}
		n := min(left, r.to-r.from)
		r.from, left = r.from+n, left-n
	}
	return r.head
}

// number reads a line that holds a type and a number.
func (r *Reader) number(kind byte) int64 {
	// Nearly always the line is buffered, and is a few digits.
	if rest := r.buffer[r.from:r.to]; len(rest) > 10 && rest[0] == kind && r.err == nil {
		n, i := int64(0), 1
		for ; i < 9 && rest[i]-'0' <= 9; i++ {
			n = 10*n + int64(rest[i]-'0')
		}
		if i > 1 && rest[i] == '\r' && rest[i+1] == '\n' {
			r.from += i + 2
			return n
		}
	}
	line := r.line()
	if r.err != nil {
		return 0
	}
	if len(line) > 1 && line[0] == kind {
		if n, err := strconv.ParseInt(string(line[1:]), 10, 64); err == nil && (kind == Integer || n < 1<<40) {
			return n
		}
	}
	r.err = fmt.Errorf("the reply %.40q is not the one expected of Redis", line)
	return 0
}

func (r *Reader) line() []byte {
	for r.err == nil {
		rest := r.buffer[r.from:min(r.to, r.from+maxLine)]
		if line, _, found := bytes.Cut(rest, []byte("\r\n")); found {
			if r.from += len(line) + 2; rest[0] == '-' {
				r.err = Error(line[1:])
			}
			return line
		}
		if len(rest) == maxLine {
			r.err = fmt.Errorf("the reply %.40q is not the one expected of Redis", rest)
		} else {
			r.fill(len(rest) + 1)
		}
	}
	return nil
}

// fill buffers at least n bytes.
func (r *Reader) fill(n int) bool {
	if r.to-r.from >= n {
		return true
	}
	buffer := r.buffer
	if n > len(buffer) || r.to == len(buffer) && len(buffer) < BulkRead {
		buffer = make([]byte, max(n, min(2*len(buffer), r.limit+BulkRead)))
	}
	r.to = copy(buffer, r.buffer[r.from:r.to])
	r.buffer, r.from = buffer, 0
	for r.to < n && r.err == nil {
		var read int
		read, r.err = r.source.Read(buffer[r.to:min(len(buffer), max(n, r.to+BulkRead))])
		r.to += read
	}
	return r.err == nil
}

// AppendCommand appends a command to dst.
func AppendCommand(dst []byte, args ...string) []byte {
	dst = AppendHeader(dst, Array, len(args))
	for _, arg := range args {
		dst = AppendArg(dst, arg)
	}
	return dst
}

// AppendHeader appends the start of an array or a string of length n.
func AppendHeader(dst []byte, kind byte, n int) []byte {
	return append(strconv.AppendInt(append(dst, kind), int64(n), 10), '\r', '\n')
}

// AppendArg appends one argument of a command.
func AppendArg[T string | []byte](dst []byte, arg T) []byte {
	return append(append(AppendHeader(dst, Bulk, len(arg)), arg...), '\r', '\n')
}
