package parse

import (
	"fmt"
	"slices"

	"github.com/downspout-go/downspout/bolts/parse/internal/format"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// A reader appends the lines of one format to a frame.
type reader struct {
	layout    *format.Layout
	record    *format.Record
	targets   []target
	converter tuple.Converter
	header    format.Header // of the partition being read
	rows      int           // since the last report

	items   []format.Item
	scratch []byte
}

// A target is a column and the slot that fills it.
type target struct {
	column   *tuple.Column
	slot     int
	form     form
	listed   bool
	absences int // since the last report

	name    string
	index   int // in the output
	standIn int // the input's field of the same name, or -1
	isOffer bool
}

// unixClient is nginx's word for a client that has no address.
const unixClient = "unix:"

// A form is how a column takes a value.
type form uint8

const (
	asText form = iota
	asInteger
	asAddress
	asClient // an address or a host name, as text
	asScalar
	asRequest // text in which a dash is what the client sent, or all that is known of it
	asList
	asJSON
)

func formOf(field tuple.Field) form {
	switch {
	case field.Type == tuple.String && field.Name == "request":
		return asRequest
	case field.Type == tuple.String && field.Name == "remote_addr":
		return asClient
	case field.Type == tuple.String:
		return asText
	case field.Type == tuple.Int, field.Type == tuple.Uint:
		return asInteger
	case field.Type == tuple.IP:
		return asAddress
	case field.Type == tuple.JSON:
		return asJSON
	case field.Type.IsList():
		return asList
	}
	return asScalar
}

func newReader(p *plan, layout int, task *topology.Task) *reader {
	r := &reader{layout: p.layouts[layout], record: p.layouts[layout].NewRecord(), converter: tuple.Converter{Zone: p.zone}}
	var last []target
	for i, field := range task.Outputs[topology.Default].Fields() {
		from, made := p.sources[field.Name]
		if !made {
			continue
		}
		value := from.values[layout]
		t := target{
			slot: value.Slot, form: formOf(field), listed: value.Listed,
			name: field.Name, index: i, standIn: task.Input.Index(field.Name), isOffer: value.Name != "",
		}
		if from.key == tuple.ExtraField {
			last = append(last, t) // It takes what the others leave.
		} else {
			r.targets = append(r.targets, t)
		}
	}
	r.targets = slices.Concat(r.targets, last)
	return r
}

func (r *reader) attach(frame *tuple.Frame) {
	for i := range r.targets {
		r.targets[i].column = frame.Column(r.targets[i].index)
	}
}

// fill appends the scanned line's values. After an error the caller abandons the row.
func (r *reader) fill(in *tuple.Frame, row int) error {
	record, targets := r.record, r.targets
	for i := range targets {
		t := &targets[i]
		text, kind := record.Peek(t.slot)
		if kind == format.Unset {
			text, kind = record.Get(t.slot)
		}
		if kind >= format.Text {
			switch {
			case t.form == asText && !format.IsDash(text), t.form == asClient && len(text) > len(unixClient):
				if !t.column.TryShortText(text) {
					t.column.AppendBytes(text)
				}
				continue
			case t.form == asText:
				t.column.AppendNull()
				continue
			case t.form == asInteger && t.column.TryDigits(text), t.form == asAddress && t.column.TryIPv4(text),
				t.form == asScalar && r.converter.Parse(t.column, text) == nil:
				continue
			}
		}
		if err := r.fillOne(t, text, kind, in, row); err != nil {
			return r.refuse(i, err)
		}
	}
	r.rows++
	return nil
}

// fillOne handles every value; fill has short cuts for the usual ones.
func (r *reader) fillOne(t *target, text []byte, kind format.Kind, in *tuple.Frame, row int) error {
	switch {
	case (t.form == asAddress || t.form == asClient) && string(text) == unixClient:
		t.column.AppendNull()
	case kind != format.Absent:
		return r.appendValue(t.column, t.form, t.listed, text, kind)
	case t.standIn >= 0 && !in.Column(t.standIn).IsNull(row):
		return r.converter.Convert(t.column, in.Column(t.standIn), row)
	default:
		t.column.AppendNull()
		t.absences++
	}
	return nil
}

// refuse explains why the ith target failed, and takes back what the line added to the counts.
func (r *reader) refuse(i int, err error) error {
	for j := range r.targets[:i] {
		t := &r.targets[j]
		if _, kind := r.record.Get(t.slot); kind == format.Absent && t.column.IsNull(t.column.Len()-1) {
			t.absences--
		}
	}
	t := &r.targets[i]
	if t.name == "remote_addr" && t.column.Type() == tuple.IP {
		err = fmt.Errorf("%w; it is used as an address, so a log with host names needs a String column for it", err)
	}
	return fmt.Errorf("field %q: %w", t.name, err)
}

func (r *reader) appendValue(column *tuple.Column, form form, listed bool, text []byte, kind format.Kind) error {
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
		return r.appendList(column, listed, text, kind)
	default:
		return r.converter.Parse(column, text)
	}
	return nil
}

// appendList takes a JSON array, a list as nginx writes them, or a single item.
func (r *reader) appendList(column *tuple.Column, listed bool, text []byte, kind format.Kind) (err error) {
	items := column.Items()
	form := formOf(tuple.Field{Type: items.Type()})
	var isArray bool
	var unescaped []byte
	switch r.items, isArray = format.Items(r.items[:0], text); {
	case isArray:
		for i := 0; i < len(r.items) && err == nil; i++ {
			item, kind := r.items[i].In(text, &unescaped)
			err = r.appendValue(items, form, false, item, kind)
		}
	case listed:
		for rest := text; len(rest) > 0 && err == nil; {
			text, rest = format.NextItem(rest)
			err = r.appendValue(items, form, false, text, format.Text)
		}
	default:
		err = r.appendValue(items, form, false, text, kind)
	}
	column.EndList()
	return err
}
