package syslog

import (
	"bufio"
	"bytes"
	"errors"
	"io"

	"github.com/downspout-go/downspout/option"
)

const (
	// maxMessage is twice what a datagram can hold. It bounds the memory of each TCP connection.
	maxMessage = 128 << 10
	// headSize is how much is kept of a message that is not whole.
	headSize = 4 << 10
	// maxCountDigits is the longest length that is taken for one.
	maxCountDigits = 9
)

var errNotWhole = errors.New("the message is larger than the limit of " + option.Size(maxMessage).String() +
	", or its connection broke in the middle of it")

// A framer cuts a TCP stream into messages, in both of RFC 6587's ways. A message either follows its length and
// a space, or ends with a newline.
type framer struct {
	// These describe the last token.
	whole        bool
	unterminated bool // the stream ended in place of its newline

	// These are what remains of a message that is too large.
	skipBytes int
	skipLine  bool
}

// readMessages calls deliver for each message of a stream, until the stream ends. Of one that is not whole it
// gives the start.
func readMessages(stream io.Reader, deliver func(message []byte, whole bool)) {
	f, scanner := new(framer), bufio.NewScanner(stream)
	scanner.Buffer(make([]byte, 32<<10), maxMessage+headSize)
	scanner.Split(f.split)
	for scanner.Scan() {
		message := scanner.Bytes()
		if !f.whole || f.unterminated && scanner.Err() != nil {
			deliver(message[:min(len(message), headSize)], false)
		} else if message = trimEnd(message); len(message) > 0 {
			deliver(message, true)
		}
	}
}

// trimEnd takes off the newline or NUL with which many senders end a message.
func trimEnd(message []byte) []byte { return bytes.TrimRight(message, "\r\n\x00") }

// split is a bufio.SplitFunc. What it skips is an empty token, since a Scanner that gets none waits for more data.
func (f *framer) split(data []byte, atEOF bool) (advance int, token []byte, err error) {
	f.whole, f.unterminated = true, false
	if len(data) == 0 {
		return 0, nil, nil
	}
	if f.skipBytes > 0 {
		advance = min(f.skipBytes, len(data))
		f.skipBytes -= advance
		return advance, data[:0], nil
	}
	// A line with no header may start with a number too, but not with one that a priority follows.
	size, digits := leadingNumber(data, maxCountDigits)
	if size > 0 && !f.skipLine && bytes.HasPrefix(data[digits:], []byte(" <")) {
		advance, token = f.counted(data[digits+1:], size, atEOF)
		if token == nil {
			return 0, nil, nil
		}
		return digits + 1 + advance, token, nil
	}
	advance, token = f.line(data, atEOF)
	return advance, token, nil
}

func (f *framer) counted(data []byte, size int, atEOF bool) (advance int, token []byte) {
	advance = min(size, len(data))
	switch {
	case size <= maxMessage && advance == size:
		return advance, data[:advance]
	case size > maxMessage && advance >= headSize, atEOF:
		f.whole = false
		f.skipBytes = size - advance
		return advance, data[:advance]
	}
	return 0, nil
}

func (f *framer) line(data []byte, atEOF bool) (advance int, token []byte) {
	line, rest, ended := bytes.Cut(data, []byte("\n"))
	advance = len(data) - len(rest)
	switch {
	case f.skipLine:
		f.skipLine = !ended
		return advance, data[:0]
	case len(line) > maxMessage:
		f.whole = false
		f.skipLine = !ended
		return advance, line
	case ended || atEOF:
		f.unterminated = !ended
		return advance, line
	}
	return 0, nil
}
