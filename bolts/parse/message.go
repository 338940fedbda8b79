package parse

import (
	"bytes"
	"fmt"
	"iter"

	"github.com/downspout-go/downspout/bolts/parse/internal/format"
	"github.com/downspout-go/downspout/bolts/parse/internal/otlp"
)

var byteOrderMark = []byte("\xef\xbb\xbf")

// isBare reports whether a message of one line is an event as it stands, and no array of them.
func (e *executor) isBare(message []byte) bool {
	return format.IsBare(message) && (message[0] != '[' || !e.json)
}

func isOneLine(text []byte) bool {
	return bytes.IndexByte(text, '\n') < 0 && bytes.IndexByte(text, '\r') < 0
}

// message parses one that may be more than a single line of text.
func (e *executor) message(row int, message []byte) {
	message, e.index = cutEventMark(message)
	opened, err := e.inflater.open(message)
	if err != nil {
		e.reject(row, message, err)
		return
	}
	defer e.inflater.rest()
	if isCompressed(message) {
		e.promiseUnescaped(false)
	}
	p := e.bolt.plan
	if p.json && isConfluent(opened) && opened[confluentFrame] == '{' { // JSON needs no schema to be read.
		opened = opened[confluentFrame:]
	}
	switch {
	case len(opened) == 0:
	case p.schemas != nil && (!p.text || !isText(opened)):
		e.event(row, opened)
	case p.otlp && opened[0] == '\n' && e.records(row, opened, false) == nil:
	case p.json && format.IsDocument(bytes.TrimPrefix(opened, byteOrderMark)):
		e.line(row, opened)
	case isOneLine(opened) && (opened[0]-' ' <= '~'-' ' || describeBinary(opened) == nil):
		e.line(row, opened)
	default:
		if reason := e.whyNotText(opened); reason != nil {
			e.reject(row, message, reason)
			return
		}
		for line := range linesOf(opened) {
			e.line(row, line)
		}
	}
}

// whyNotText returns the reason for keeping a message whole as a dead letter, where cutting it into lines would give nonsense.
func (e *executor) whyNotText(message []byte) error {
	if isText(message) {
		return nil
	}
	if reason := describeBinary(message); reason != nil {
		return reason
	}
	for line := range linesOf(message) { // A server that escapes nothing logs whatever bytes a client sends.
		for _, route := range e.routes {
			if route.fits(0, line) {
				return nil
			}
		}
	}
	return errBinary
}

// linesOf yields the lines of a message, which end in LF, CRLF or CR.
func linesOf(message []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for part := range bytes.SplitSeq(message, []byte("\n")) {
			for line := range bytes.SplitSeq(part, []byte("\r")) {
				if !yield(line) {
					return
				}
			}
		}
	}
}

// line parses one line of the message in row.
func (e *executor) line(row int, line []byte) {
	if line = trimmed(line); line == nil {
		return
	}
	if e.json && line[0] != '{' {
		var isArray bool
		if e.events, isArray = format.Items(e.events[:0], line); isArray {
			e.array(row, line)
			return
		}
	}
	if e.otlp && otlp.IsJSON(line) {
		if err := e.records(row, line, true); err != nil {
			e.reject(row, line, fmt.Errorf("the message cannot be read: %w", err))
		}
		return
	}
	e.event(row, line)
}

// trimmed returns line without a byte order mark or a line ending, or nil if it is blank. Zero bytes at either end go
// too: C programs and GELF end a message in one, and a log that is truncated while open starts with many.
func trimmed(line []byte) []byte {
	if len(line) == 0 || line[0]-'!' > '~'-'!' {
		if bytes.HasPrefix(line, []byte{0, 0}) {
			line = bytes.TrimLeft(line, "\x00")
		}
		line = bytes.TrimPrefix(line, byteOrderMark)
		if len(bytes.TrimSpace(bytes.TrimRight(line, "\x00\r\n"))) == 0 {
			return nil
		}
	}
	for last := line[len(line)-1]; last <= '\r' && (last == '\r' || last == '\n' || last == 0); last = line[len(line)-1] {
		line = line[:len(line)-1]
	}
	return line
}

func (e *executor) array(row int, array []byte) {
	var scratch []byte
	for _, item := range e.events {
		if event, kind := item.In(array, &scratch); kind != format.Null && len(event) > 0 {
			e.event(row, event)
		}
	}
}

// records parses each log record of an OTLP message, or none if it is damaged.
func (e *executor) records(row int, message []byte, isJSON bool) error {
	err := e.splitter.Split(message, isJSON)
	for record := range e.splitter.Records {
		e.event(row, record)
	}
	return err
}
