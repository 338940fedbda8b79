package parse

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/downspout-go/downspout/bolts/parse/internal/format"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// A reader appends the lines of one format to a frame.
type reader struct {
	layout    *format.Layout
	record    *format.Record
	targets   []*target
	required  []target // these have no column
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

	isClient   bool // it is the client's address, which may be logged as the first of a list
	isDuration bool // it is in seconds, though it may be logged with another unit
	dashIsZero bool
}

var durationName = regexp.MustCompile(`(?i)(time|duration|latency|elapsed|seconds)$`)

// A form is how a column takes a value.
type form uint8

const (
	asText form = iota
	asInteger
	asAddress
	asClient // an address or a host name, as text
	asScalar
	asSize    // a scalar or text for which a dash is 0, as an integer's may be
	asRequest // text in which a dash is what the client sent, or all that is known of it
	asList
	asJSON
)

func formOf(field tuple.Field, isClient bool) form {
	switch {
	case field.Type == tuple.String && field.Name == "request":
		return asRequest
	case field.Type == tuple.String && isClient:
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
	var last []*target
	for i, field := range task.Outputs[topology.Default].Fields() {
		from, made := p.sources[field.Name]
		if !made {
			continue
		}
		value := from.values[layout]
		is := func(name string) bool { return field.Name == name || from.key == name }
		t := &target{
			slot: value.Slot, form: formOf(field, is("remote_addr")), listed: value.Listed,
			name: field.Name, index: i, standIn: task.Input.Index(field.Name), isOffer: value.Name != "",
			isClient:   is("remote_addr"),
			isDuration: field.Type.Item() == tuple.Float && durationName.MatchString(field.Name),
			dashIsZero: (is("bytes") || is("body_bytes_sent")) && !r.layout.Keyed(), // Apache's %b writes 0 as a dash.
		}
		if t.dashIsZero && (t.form == asText || t.form == asScalar) {
			t.form = asSize
		}
		if from.key == tuple.ExtraField {
			last = append(last, t) // It takes what the others leave.
		} else {
			r.targets = append(r.targets, t)
		}
	}
	r.targets = slices.Concat(r.targets, last)
	for _, from := range p.required {
		r.required = append(r.required, target{name: from.name, slot: from.values[layout].Slot, standIn: task.Input.Index(from.name)})
	}
	return r
}

func (r *reader) attach(frame *tuple.Frame) {
	for _, t := range r.targets {
		t.column = frame.Column(t.index)
	}
}

// fill appends the scanned line's values. After an error the caller abandons the row.
func (r *reader) fill(in *tuple.Frame, row int) error { return r.fillTargets(r.targets, in, row) }

func (r *reader) fillTargets(targets []*target, in *tuple.Frame, row int) error {
	record := r.record
	for i, t := range targets {
		text, kind := record.Peek(t.slot)
		if kind == format.Unset {
			text, kind = record.Get(t.slot)
		}
		if kind >= format.Text {
			switch t.form {
			case asText:
				if format.IsDash(text) {
					t.column.AppendNull()
				} else if !t.column.TryShortText(text) {
					t.column.AppendBytes(text)
				}
				continue
			case asInteger:
				if t.column.TryDigits(text) {
					continue
				}
			case asAddress:
				if t.column.TryIPv4(text) {
					continue
				}
			case asClient:
				if format.IsPlainAddress(text) && t.column.TryShortText(text) {
					continue
				}
			case asScalar:
				if r.converter.Parse(t.column, text) == nil {
					continue
				}
			default:
			}
		}
		if err := r.fillOne(t, text, kind, in, row); err != nil {
			r.uncount(targets[:i])
			return t.refuse(err)
		}
	}
	for i := range r.required {
		if t := &r.required[i]; !r.has(t, in, row) {
			r.uncount(targets)
			return fmt.Errorf("field %q is required, and the line has no value for it", t.name)
		}
	}
	r.rows++
	return nil
}

// has reports whether the line, or else the input's field that stands in, has a value for t.
func (r *reader) has(t *target, in *tuple.Frame, row int) bool {
	text, kind := r.record.Get(t.slot)
	if kind == format.Absent {
		return t.standIn >= 0 && !in.Column(t.standIn).IsNull(row)
	}
	return kind == format.True || kind == format.False || len(text) > 0 && !format.IsDash(text)
}

// fillOne handles every value; fill has short cuts for the usual ones.
func (r *reader) fillOne(t *target, text []byte, kind format.Kind, in *tuple.Frame, row int) error {
	switch {
	case t.dashIsZero && format.IsDash(text):
		return r.converter.Append(t.column, 0)
	case kind != format.Absent:
		return r.appendValue(t, t.column, t.form, text, kind)
	case t.standIn >= 0 && !in.Column(t.standIn).IsNull(row):
		return r.converter.Convert(t.column, in.Column(t.standIn), row)
	default:
		t.column.AppendNull()
		t.absences++
	}
	return nil
}

// uncount takes back what a line that makes no row has added to the counts of the targets that it filled.
func (r *reader) uncount(filled []*target) {
	for _, t := range filled {
		if _, kind := r.record.Get(t.slot); kind == format.Absent && t.column.IsNull(t.column.Len()-1) {
			t.absences--
		}
	}
}

// refuse explains why the target failed.
func (t *target) refuse(err error) error {
	if t.name == "remote_addr" && t.column.Type() == tuple.IP {
		err = fmt.Errorf("%w; it is used as an address, so a log with host names needs a String column for it", err)
	}
	return fmt.Errorf("field %q: %w", t.name, err)
}
