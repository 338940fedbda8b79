package parse

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/downspout-go/downspout/bolts/parse/internal/format"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

var byteOrderMark = []byte("\xef\xbb\xbf")

// An executor is one task. It cuts messages into lines, and gives each to the format that fits it best.
type executor struct {
	bolt       *Bolt
	envelopes  []format.Envelope
	headers    *headers // nil unless a format has header lines
	readers    []*reader
	text       int    // the input's field that is parsed
	echo       int    // the same field in the output, or -1
	passed     []pass // the input's other fields
	passesText bool   // rows may hold the whole of the parsed field
	json       bool   // a message may be a JSON array, or one JSON document on several lines
	events     []format.Item
	guesser    format.Guesser
	reporter

	// These last for one call.
	in       *tuple.Frame
	out      topology.Output
	frame    *tuple.Frame
	parents  []int32 // of the rows that are not yet complete
	repeated int     // bytes of input fields that go into more than one of them
}

type pass struct{ from, to int }

func newExecutor(b *Bolt, task *topology.Task) (topology.Executor, error) {
	e := &executor{bolt: b, text: task.Input.Index(b.Field), echo: -1}
	var err error
	if e.envelopes, err = envelopes(b); err != nil {
		return nil, err
	}
	if b.plan.headed() {
		if e.headers, err = openHeaders(task); err != nil {
			return nil, err
		}
	}
	e.reporter = newReporter(b.plan, task)
	for i, layout := range b.plan.layouts {
		e.readers = append(e.readers, newReader(b.plan, i, task))
		e.json = e.json || layout.JSON
	}
	if len(b.Envelope) > 0 {
		e.json = strings.EqualFold(b.Envelope[0], "json")
	}
	for i, field := range task.Outputs[topology.Default].Fields() {
		switch _, made := b.plan.sources[field.Name]; {
		case made:
		case field.Name == b.Field && field.Type == tuple.String:
			e.echo = i
		default:
			e.passed = append(e.passed, pass{task.Input.Index(field.Name), i})
		}
		e.passesText = e.passesText || field.Name == b.Field && e.echo < 0
	}
	return e, nil
}

func (e *executor) Execute(_ context.Context, in *tuple.Frame, out topology.Output) error {
	e.in, e.out = in, out
	e.begin()
	for _, r := range e.readers {
		if r.layout.Headed {
			e.headers.load(r, in.Source())
		}
	}
	messages := in.Column(e.text)
	joined, ends := messages.Strings()
	start, oneLineEach := uint32(0), isOneLine(joined)
	for row, end := range ends {
		message := joined[start:end] // Its spare capacity lets a scanner read a whole word at its end.
		start = end
		switch {
		case messages.IsNull(row):
			out.Reject(in.Tuple(row), fmt.Errorf("there is nothing to parse: the field %q is null", e.bolt.Field))
		case oneLineEach, isOneLine(message), e.json && format.IsDocument(bytes.TrimPrefix(message, byteOrderMark)):
			e.line(row, message)
		default:
			e.lines(row, message)
		}
	}
	e.complete()
	e.report(e.readers)
	return nil
}

func isOneLine(text []byte) bool {
	return bytes.IndexByte(text, '\n') < 0 && bytes.IndexByte(text, '\r') < 0
}

func (e *executor) begin() {
	e.frame, e.parents, e.repeated = e.out.Frame(topology.Default), e.parents[:0], 0
	for _, r := range e.readers {
		r.attach(e.frame)
	}
}

func (e *executor) complete() {
	for _, p := range e.passed {
		e.frame.Column(p.to).AppendRows(e.in.Column(p.from), e.parents)
	}
	e.frame.EndRows(e.parents)
}

// lines parses a message whose lines end in LF, CRLF or CR.
func (e *executor) lines(row int, message []byte) {
	for part := range bytes.SplitSeq(message, []byte("\n")) {
		for line := range bytes.SplitSeq(part, []byte("\r")) {
			e.line(row, line)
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
	e.event(row, line)
}

// trimmed returns line without a byte order mark or a line ending, or nil if it is blank.
func trimmed(line []byte) []byte {
	if len(line) == 0 || line[0]-'!' > '~'-'!' {
		if line = bytes.TrimPrefix(line, byteOrderMark); len(bytes.TrimSpace(line)) == 0 {
			return nil
		}
	}
	for line[len(line)-1] == '\r' || line[len(line)-1] == '\n' {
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

// event makes a row or a dead letter of text.
func (e *executor) event(row int, text []byte) {
	made, err := e.parse(row, text)
	if err != nil {
		e.reject(row, text, err)
	}
	if !made {
		return
	}
	if e.echo >= 0 {
		e.frame.Column(e.echo).AppendBytes(text)
	}
	if last := len(e.parents) - 1; last >= 0 && e.parents[last] == int32(row) {
		e.repeated += e.in.Size(row, row+1)
		if !e.passesText {
			e.repeated -= len(e.in.Column(e.text).Bytes(row))
		}
	}
	// One message can make more than a frame should hold.
	if e.parents = append(e.parents, int32(row)); len(e.parents) == 2*tuple.FrameRows || e.repeated > tuple.FrameBytes {
		e.complete()
		e.out.Flush()
		e.begin()
	}
}

// reject makes a dead letter of text alone, so that replaying it does not repeat the rest of its message.
func (e *executor) reject(row int, text []byte, reason error) {
	if bytes.HasPrefix(text, []byte("\xff\xfe")) || len(text) > 3 && text[0] == 0 && text[2] == 0 && text[1] != 0 {
		reason = errors.New("the text is UTF-16; save it as UTF-8")
	}
	if slices.Equal(text, e.in.Column(e.text).Bytes(row)) {
		e.out.Reject(e.in.Tuple(row), reason)
		return
	}
	alone := e.in.Schema().NewFrame()
	defer alone.Release()
	for i, field := range e.in.Schema().Fields() {
		switch {
		case i != e.text:
			alone.Column(i).AppendRange(e.in.Column(i), row, row+1)
		case field.Type == tuple.JSON && !format.IsDocument(text):
			alone.Column(i).AppendBytes(tuple.AppendQuoted(nil, text))
		default:
			alone.Column(i).AppendBytes(text)
		}
	}
	alone.EndRow(row)
	alone.Descend(e.in)
	e.out.Reject(alone.Tuple(0), reason)
}

// Close says which keys were never seen, if the input was too short for that to have been said.
func (e *executor) Close() error {
	e.close(e.readers)
	return nil
}
