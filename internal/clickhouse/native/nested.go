package native

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"unsafe"

	"github.com/tidwall/gjson"

	"github.com/downspout-go/downspout/internal/clickhouse/sqltext"
	"github.com/downspout-go/downspout/tuple"
)

func parseNested(parsePart parser, family string, args []string) (*Encoder, error) {
	if family == "Map" {
		parsePart = parseInMap
	}
	var parts []*part
	var names, wires []string
	var prefix []byte
	for _, arg := range args {
		label := ""
		if head, _ := sqltext.Call(arg); family == "Tuple" && strings.Contains(head, " ") {
			label, arg = sqltext.Word(arg, " ")
			names, label = append(names, label), sqltext.Name(label)+" "
		}
		inner, err := parsePart(arg, family == "Nullable")
		if err != nil {
			return nil, err
		}
		parts, wires, prefix = append(parts, &part{Encoder: inner}), append(wires, label+inner.Wire), append(prefix, inner.prefix...)
	}
	encoder := &Encoder{Field: tuple.JSON, Wire: family + "(" + strings.Join(wires, ", ") + ")", prefix: prefix, blank: isJSONNull}
	first := parts[0]
	if family == "Nullable" || family == "Array" {
		encoder.Days, encoder.Zone = first.Days, first.Zone
	}
	switch {
	case family == "Nullable":
		encoder.Field, encoder.Nullable, encoder.blank = first.Field, true, first.blank
		encoder.body = &nullables{inner: first.Encoder}
	case family == "Array":
		encoder.Field, encoder.blank = tuple.ListOf(first.Field), nil
		if first.Field.IsList() {
			encoder.Field = tuple.ListOf(tuple.JSON)
		}
		encoder.body = &arrays{group{parts: parts}}
	case family == "Map" && len(parts) == 2:
		encoder.body = &maps{group{parts: parts}}
	default:
		encoder.body = &tuples{group{parts: parts}, names}
	}
	return encoder, nil
}

type nullables struct {
	nulls []bool
	inner *Encoder
}

func (n *nullables) Add(values *tuple.Column, reject Reject) {
	added := extend(&n.nulls, values.Len())
	clear(added[copy(added, n.inner.Nulls(values)):])
	n.inner.Add(values, reject)
}

func (n *nullables) Reset() {
	n.nulls = n.nulls[:0]
	n.inner.Reset()
}

func (n *nullables) write(w *Writer) {
	w.bytes(memory(n.nulls))
	n.inner.write(w)
}

// A group is the data of an Array, a Map or a Tuple: where each row's items end, and then a column for each part.
type group struct {
	ends  []uint64
	parts []*part
}

// end completes a row of n items.
func (g *group) end(n int) {
	if len(g.ends) > 0 {
		n += int(g.ends[len(g.ends)-1])
	}
	g.ends = append(g.ends, uint64(n))
}

func (g *group) Reset() {
	g.ends = g.ends[:0]
	for _, part := range g.parts {
		part.Reset()
		part.used = 0
	}
}

func (g *group) write(w *Writer) {
	w.bytes(memory(g.ends))
	for _, part := range g.parts {
		part.write(w)
	}
}

// A part gathers the items of one column inside a group, converting them to its type.
type part struct {
	*Encoder
	converter tuple.Converter
	columns   []*tuple.Column // one for each Add, since the encoder borrows them
	used      int
	rows      []int // of each item
}

func (p *part) begin() {
	if p.used == len(p.columns) {
		p.columns = append(p.columns, tuple.NewColumn(tuple.Field{Type: p.Field, Zone: p.Zone}))
	}
	p.columns[p.used].Truncate(0)
	p.rows = p.rows[:0]
}

func (p *part) item(row int, value gjson.Result, reject Reject) {
	items, text := p.columns[p.used], value.Raw
	if value.Type == gjson.String && p.Field != tuple.JSON {
		text = value.Str
	}
	if value.Type == gjson.Null {
		items.AppendNull()
	} else if err := p.converter.Parse(items, unsafe.Slice(unsafe.StringData(text), len(text))); err != nil {
		reject(row, err)
		items.AppendNull()
	}
	p.rows = append(p.rows, row)
}

func (p *part) finish(reject Reject) {
	p.Add(p.columns[p.used], func(item int, reason error) { reject(p.rows[item], reason) })
	p.used++
}

// jsonAt borrows a value of a JSON column. A null has no text, and so reads as null.
func jsonAt(values *tuple.Column, row int) gjson.Result {
	text := values.Bytes(row)
	return gjson.Parse(unsafe.String(unsafe.SliceData(text), len(text)))
}

func isJSONNull(text []byte) bool { return string(bytes.TrimSpace(text)) == "null" }

func notAnObject(values *tuple.Column, row int) error {
	return fmt.Errorf("%s is not a JSON object", tuple.Quote(values.Bytes(row)))
}

type arrays struct{ group }

func (a *arrays) Add(values *tuple.Column, reject Reject) {
	items, part := values.Items(), a.parts[0]
	part.begin()
	for row := range values.Len() {
		from, to := values.Span(row)
		a.end(to - from)
		for item := from; item < to; item++ {
			if items.Type() == part.Field {
				part.rows = append(part.rows, row)
			} else {
				part.item(row, jsonAt(items, item), reject)
			}
		}
	}
	if items.Type() == part.Field {
		part.columns[part.used].AppendRange(items, 0, len(part.rows))
	}
	part.finish(reject)
}

type maps struct{ group }

func (m *maps) Add(values *tuple.Column, reject Reject) {
	keys, items := m.parts[0], m.parts[1]
	keys.begin()
	items.begin()
	for row := range values.Len() {
		had := len(keys.rows)
		if object := jsonAt(values, row); object.IsObject() {
			object.ForEach(func(key, value gjson.Result) bool {
				keys.item(row, key, reject)
				items.item(row, value, reject)
				return true
			})
		} else if object.Type != gjson.Null {
			reject(row, notAnObject(values, row))
		}
		m.end(len(keys.rows) - had)
	}
	keys.finish(reject)
	items.finish(reject)
}

// tuples takes an array with one item for each part or, if the parts have names, an object.
type tuples struct {
	group
	names []string
}

func (t *tuples) Add(values *tuple.Column, reject Reject) {
	for _, part := range t.parts {
		part.begin()
	}
	items := make([]gjson.Result, len(t.parts))
	for row := range values.Len() {
		clear(items)
		if value := jsonAt(values, row); value.Type != gjson.Null && !t.split(value, items) {
			reject(row, fmt.Errorf("%s does not have the Tuple's %d elements", tuple.Quote(values.Bytes(row)), len(items)))
		}
		for i, part := range t.parts {
			part.item(row, items[i], reject)
		}
	}
	for _, part := range t.parts {
		part.finish(reject)
	}
}

func (t *tuples) split(value gjson.Result, items []gjson.Result) bool {
	named, count := value.IsObject(), 0
	value.ForEach(func(key, item gjson.Result) bool {
		i := count
		if named {
			i = slices.Index(t.names, key.Str)
		}
		if count++; i >= 0 && i < len(items) {
			items[i] = item
		}
		return true
	})
	return named && t.names != nil || value.IsArray() && count == len(items)
}

// objects holds values of the JSON type, which the server takes as text.
type objects struct{ data []byte }

func newObjects() *Encoder {
	const asText = 1
	return &Encoder{Field: tuple.JSON, prefix: binary.LittleEndian.AppendUint64(nil, asText), blank: isJSONNull, body: new(objects)}
}

func (o *objects) Add(values *tuple.Column, reject Reject) {
	for row := range values.Len() {
		text := "{}"
		if value := jsonAt(values, row); value.IsObject() {
			text = value.Raw
		} else if value.Type != gjson.Null {
			reject(row, notAnObject(values, row))
		}
		o.data = append(binary.AppendUvarint(o.data, uint64(len(text))), text...)
	}
}

func (o *objects) Reset()          { o.data = o.data[:0] }
func (o *objects) write(w *Writer) { w.bytes(o.data) }
