package parse

import (
	"bytes"
	"fmt"
	"strings"
	"time"
	"unicode"

	"github.com/downspout-go/downspout/bolts/parse/internal/format"
	"github.com/downspout-go/downspout/tuple"
)

// appendValue adds a value to a target's column, or to that column's items.
func (r *reader) appendValue(t *target, column *tuple.Column, form form, text []byte, kind format.Kind) error {
	switch {
	case kind == format.True || kind == format.False:
		if column.Type() != tuple.Bool {
			return r.converter.Append(column, kind == format.True)
		}
		column.AppendBool(kind == format.True)
	case kind < format.Text, format.IsDash(text) && form != asRequest, len(text) == 0 && form >= asList:
		column.AppendNull()
	case form == asJSON:
		if kind == format.Text && format.IsDocument(text) {
			kind = format.Literal // JSON in a string, such as a request body.
		}
		r.scratch = format.AppendJSON(r.scratch[:0], text, kind)
		column.AppendBytes(r.scratch)
	case form == asList:
		return r.appendList(t, text, kind)
	case form == asAddress, form == asClient:
		return r.appendAddress(t, column, text)
	case t.isDuration && len(text) > 0 && unicode.IsLetter(rune(text[len(text)-1])):
		return appendDuration(column, text)
	default:
		return r.converter.Parse(column, text)
	}
	return nil
}

// appendList takes a JSON array, a list as nginx writes them, or a single item.
func (r *reader) appendList(t *target, text []byte, kind format.Kind) (err error) {
	items := t.column.Items()
	form := formOf(tuple.Field{Type: items.Type()}, false)
	var isArray bool
	var unescaped []byte
	switch r.items, isArray = format.Items(r.items[:0], text); {
	case isArray:
		for i := 0; i < len(r.items) && err == nil; i++ {
			item, kind := r.items[i].In(text, &unescaped)
			err = r.appendValue(t, items, form, item, kind)
		}
	case t.listed, form == asInteger && isSpacedList(text), items.Type() == tuple.Float && isSpacedList(text):
		for rest := text; len(rest) > 0 && err == nil; {
			text, rest = format.NextItem(rest)
			err = r.appendValue(t, items, form, text, format.Text)
		}
	default:
		err = r.appendValue(t, items, form, text, kind)
	}
	t.column.EndList()
	return err
}

// isSpacedList tells nginx's list of numbers from one number with a comma in it.
func isSpacedList(text []byte) bool {
	return bytes.Contains(text, []byte(", ")) || bytes.Contains(text, []byte(" : "))
}

// appendAddress adds an address without its port. A Unix socket has none, and is null.
func (r *reader) appendAddress(t *target, column *tuple.Column, text []byte) error {
	bare := format.BareAddress(text)
	if t.isClient {
		bare = format.ClientAddress(text)
	}
	if bare == nil && len(text) > 0 {
		column.AppendNull()
		return nil
	}
	return r.converter.Parse(column, bare)
}

// unitSpellings turn a duration into Go's spelling. Of those that start alike, the longest comes first.
var unitSpellings = strings.NewReplacer(
	" ", "",
	"milliseconds", "ms", "millisecond", "ms", "millis", "ms", "microseconds", "us", "microsecond", "us", "micros", "us",
	"nanoseconds", "ns", "nanosecond", "ns", "nanos", "ns",
	"seconds", "s", "second", "s", "secs", "s", "sec", "s", "minutes", "m", "minute", "m", "mins", "m", "min", "m",
)

// appendDuration adds one such as 17.5µs, 1m30s, 7 millis or PT0.5S, in seconds.
func appendDuration(column *tuple.Column, text []byte) error {
	spelled := strings.TrimPrefix(strings.ToLower(string(text)), "pt")
	duration, err := time.ParseDuration(unitSpellings.Replace(spelled))
	if err != nil {
		return fmt.Errorf("%s is not a duration", tuple.Quote(text))
	}
	column.AppendFloat(float64(duration) / 1e9)
	return nil
}
