package kafka

import (
	"bytes"
	"iter"
	"math"
	"slices"
	"time"

	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// A rowWriter turns records into rows, with the fields that the frame has.
type rowWriter struct {
	named   []namedHeader
	headers []header
	json    []byte
}

type namedHeader struct {
	name   []byte
	field  string
	column *tuple.Column
}

type header struct{ name, value []byte }

func newRowWriter(headers []string) (w rowWriter) {
	for _, name := range headers {
		w.named = append(w.named, namedHeader{name: []byte(name), field: headerField(name)})
	}
	return w
}

// write emits about a frame of the decoder's messages. It returns the position after them.
func (w *rowWriter) write(d *decoder, p *partition, out topology.SpoutOutput) int64 {
	frame := out.Frame(topology.Default)
	raw, offset := frame.Named(tuple.RawField), frame.Named(tuple.OffsetField)
	topic, index, key, receivedAt := frame.Named(topicField), frame.Named(partitionField), frame.Named(keyField), frame.Named(receivedAtField)
	all := frame.Named(headersField)
	anyHeaders := all != nil
	for i, named := range w.named {
		w.named[i].column = frame.Named(named.field)
		anyHeaders = anyHeaders || w.named[i].column != nil
	}

	for rows, size := 0, 0; rows < tuple.FrameRows && size < tuple.FrameBytes && d.next(); rows++ {
		if d.fault != nil {
			out.Reject(d.value, d.offset, d.fault)
			break
		}
		if rows == 0 && isTime(d.millis) {
			frame.SetReceived(time.UnixMilli(d.millis))
		}
		size += len(d.value)
		raw.AppendBytes(d.value)
		offset.AppendInt(d.offset)
		if topic != nil {
			topic.AppendString(p.topic)
		}
		if index != nil {
			index.AppendInt(int64(p.index))
		}
		if key != nil {
			size += len(d.key)
			appendNullable(key, d.key)
		}
		if receivedAt != nil {
			appendMillis(receivedAt, d.millis)
		}
		if anyHeaders {
			size += len(d.headers)
			w.appendHeaders(all, d.headers)
		}
		frame.EndRow(tuple.NoParent)
	}
	return d.position
}

func appendNullable(column *tuple.Column, value []byte) {
	if value == nil {
		column.AppendNull()
	} else {
		column.AppendBytes(value)
	}
}

// isTime rules out -1, which is Kafka's "no timestamp", and what a Time cannot hold.
func isTime(millis int64) bool { return millis >= 0 && millis <= math.MaxInt64/int64(time.Millisecond) }

func appendMillis(column *tuple.Column, millis int64) {
	if !isTime(millis) {
		column.AppendNull()
	} else {
		column.AppendInt(millis * int64(time.Millisecond))
	}
}

// appendHeaders fills the headers' columns. Of several headers with one name the last counts, as in Java.
func (w *rowWriter) appendHeaders(all *tuple.Column, encoded []byte) {
	w.headers = slices.AppendSeq(w.headers[:0], decodeHeaders(encoded))
	for _, named := range w.named {
		if named.column == nil {
			continue
		}
		var value []byte
		for _, h := range w.headers {
			if bytes.EqualFold(h.name, named.name) {
				value = h.value
			}
		}
		appendNullable(named.column, value)
	}
	if all == nil {
		return
	}
	slices.SortStableFunc(w.headers, func(a, b header) int { return bytes.Compare(a.name, b.name) })
	w.json = append(w.json[:0], '{')
	for i, h := range w.headers {
		if i+1 < len(w.headers) && bytes.Equal(h.name, w.headers[i+1].name) {
			continue
		}
		if len(w.json) > 1 {
			w.json = append(w.json, ',')
		}
		if w.json = append(tuple.AppendQuoted(w.json, h.name), ':'); h.value == nil {
			w.json = append(w.json, "null"...)
		} else {
			w.json = tuple.AppendQuoted(w.json, h.value)
		}
	}
	w.json = append(w.json, '}')
	all.AppendBytes(w.json)
}

func decodeHeaders(encoded []byte) iter.Seq[header] {
	return func(yield func(header) bool) {
		for count, rest := varint(encoded); count > 0; count-- {
			var h header
			h.name, rest = field(rest)
			if h.value, rest = field(rest); rest == nil || !yield(h) {
				return
			}
		}
	}
}
