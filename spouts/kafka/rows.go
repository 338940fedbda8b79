package kafka

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// A rowWriter turns records into rows, with the fields that the frame has.
type rowWriter struct {
	named []namedHeader
	json  []byte
}

type namedHeader struct {
	name   string
	field  string
	column *tuple.Column
}

func newRowWriter(headers []string) (w rowWriter) {
	for _, name := range headers {
		w.named = append(w.named, namedHeader{name: name, field: headerField(name)})
	}
	return w
}

// write emits about a frame of records, and returns how many it has dealt with.
func (w *rowWriter) write(records []*kgo.Record, p *partition, out topology.SpoutOutput) (taken int) {
	frame := out.Frame(topology.Default)
	raw, offset := frame.Named(tuple.RawField), frame.Named(tuple.OffsetField)
	topic, index := frame.Named(topicField), frame.Named(partitionField)
	key, receivedAt := frame.Named(keyField), frame.Named(receivedAtField)
	all := frame.Named(headersField)
	anyHeaders := all != nil
	for i, named := range w.named {
		w.named[i].column = frame.Named(named.field)
		anyHeaders = anyHeaders || w.named[i].column != nil
	}

	for rows, size := 0, 0; taken < len(records) && rows < tuple.FrameRows && size < tuple.FrameBytes; {
		record := records[taken]
		taken++
		if record.Value == nil || record.Attrs.IsControl() { // A tombstone, or the end of a transaction.
			continue
		}
		if len(record.Value) > topology.MaxMessageSize {
			out.Reject(record.Value, record.Offset, errTooLarge)
			break
		}
		if rows == 0 && hasTime(record) {
			frame.SetReceived(record.Timestamp)
		}
		rows++
		size += len(record.Value)
		raw.AppendBytes(record.Value)
		offset.AppendInt(record.Offset)
		if topic != nil {
			topic.AppendString(p.topic)
		}
		if index != nil {
			index.AppendInt(int64(p.index))
		}
		if key != nil {
			size += len(record.Key)
			appendNullable(key, record.Key)
		}
		if receivedAt != nil {
			appendTime(receivedAt, record)
		}
		if anyHeaders {
			size += w.appendHeaders(all, record.Headers)
		}
		frame.EndRow(tuple.NoParent)
	}
	return taken
}

var errTooLarge = fmt.Errorf("the message is too large; it may have at most %s", option.Size(topology.MaxMessageSize))

func appendNullable(column *tuple.Column, value []byte) {
	if value == nil {
		column.AppendNull()
	} else {
		column.AppendBytes(value)
	}
}

// hasTime rules out -1, which is Kafka's "no timestamp". franz-go multiplies a record's milliseconds unchecked, so a
// number that is too large for a Time nearly always comes out negative, or with a fraction of a millisecond.
func hasTime(record *kgo.Record) bool {
	nanos := record.Timestamp.UnixNano()
	return nanos >= 0 && nanos%int64(time.Millisecond) == 0
}

func appendTime(column *tuple.Column, record *kgo.Record) {
	if hasTime(record) {
		column.AppendInt(record.Timestamp.UnixNano())
	} else {
		column.AppendNull()
	}
}

// appendHeaders fills the headers' columns, and returns about how many bytes that took. Of several headers with one
// name the last counts, as in Java.
func (w *rowWriter) appendHeaders(all *tuple.Column, headers []kgo.RecordHeader) (size int) {
	for _, named := range w.named {
		if named.column == nil {
			continue
		}
		var value []byte
		for _, h := range headers {
			if strings.EqualFold(h.Key, named.name) {
				value = h.Value
			}
		}
		size += len(value)
		appendNullable(named.column, value)
	}
	if all == nil {
		return size
	}
	slices.SortStableFunc(headers, func(a, b kgo.RecordHeader) int { return strings.Compare(a.Key, b.Key) })
	w.json = append(w.json[:0], '{')
	for i, h := range headers {
		if i+1 < len(headers) && h.Key == headers[i+1].Key {
			continue
		}
		if len(w.json) > 1 {
			w.json = append(w.json, ',')
		}
		w.json = append(tuple.AppendQuoted(w.json, []byte(h.Key)), ':')
		if h.Value == nil {
			w.json = append(w.json, "null"...)
		} else {
			w.json = tuple.AppendQuoted(w.json, h.Value)
		}
	}
	w.json = append(w.json, '}')
	all.AppendBytes(w.json)
	return size + len(w.json)
}
