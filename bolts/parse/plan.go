package parse

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // A container may have no zone files.

	"github.com/downspout-go/downspout/bolts/parse/internal/format"
	"github.com/downspout-go/downspout/internal/suggest"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// A plan is the compiled formats, and the fields that are made from them. Tasks share it.
type plan struct {
	zone    *time.Location
	layouts []*format.Layout
	fields  []tuple.Field
	sources map[string]source // of the wanted fields, by name
	notices notices
}

// A source says where a field comes from.
type source struct {
	key    string
	values []format.Value // by layout; one with no name is not in that layout
	asked  bool           // it was asked for by name
}

func newPlan(b *Bolt, wanted topology.Demand) (*plan, error) {
	p := &plan{sources: map[string]source{}}
	var err error
	if p.zone, err = time.LoadLocation(b.Zone); err != nil || b.Zone == "Local" {
		return nil, option.Errorf("zone", "there is no zone %q; write a name such as UTC or Europe/Berlin", b.Zone)
	}
	if b.Zone == "" {
		p.zone = nil // Each time is then read in the zone that it is used in.
	}
	options := format.Options{Zone: cmp.Or(p.zone, wanted.Zone(tuple.TimeField)), Header: b.Header}
	if separator := strings.NewReplacer(`\t`, "\t", "tab", "\t").Replace(b.Separator); len(separator) == 1 && separator != `"` {
		options.Separator = separator[0]
	} else if separator != "" {
		return nil, option.Errorf("separator", "cannot be %q; write one character, or tab", b.Separator)
	}
	if _, err := envelopes(b); err != nil {
		return nil, err
	}
	for i, text := range b.Format {
		layouts, err := format.Compile(text, options)
		if err != nil && len(b.Format) > 1 {
			err = option.Under(strconv.Itoa(i), err)
		}
		if err != nil {
			return nil, option.Under("format", err)
		}
		p.layouts = append(p.layouts, layouts...)
	}
	for i, field := range b.Fields {
		if slices.ContainsFunc(b.Fields[:i], func(other Field) bool { return other.Name == field.Name }) {
			return nil, option.Errorf(fmt.Sprintf("fields.%d.name", i), "%q is listed twice; remove one", field.Name)
		}
	}
	offered := p.offered(wanted, len(b.Fields) > 0)
	for _, name := range offered {
		if !slices.ContainsFunc(b.Fields, func(field Field) bool { return field.Name == name }) {
			p.add(Field{Name: name}, wanted, false)
		}
	}
	for i, field := range b.Fields {
		if !p.add(field, wanted, true) {
			key := cmp.Or(field.From, field.Name)
			return nil, option.Errorf(fmt.Sprintf("fields.%d", i), "the format has no field %q; %s", key, suggest.Hint(key, offered))
		}
	}
	return p, nil
}

// envelopes returns the bolt's envelopes, for one task.
func envelopes(b *Bolt) ([]format.Envelope, error) {
	if b.EnvelopeKey != "" && !slices.ContainsFunc(b.Envelope, func(name string) bool { return strings.EqualFold(name, "json") }) {
		return nil, option.Errorf("envelope_key", "is for a json envelope; write envelope: json")
	}
	opened := make([]format.Envelope, len(b.Envelope))
	for i, name := range b.Envelope {
		var err error
		if opened[i], err = format.NewEnvelope(name, b.EnvelopeKey); err != nil {
			return nil, option.Under("envelope", err)
		}
	}
	return opened, nil
}

// headed reports whether lines depend on a header line before them.
func (p *plan) headed() bool {
	return slices.ContainsFunc(p.layouts, func(layout *format.Layout) bool { return layout.Headed })
}

// offered returns the names of the fields that the formats give without being listed in the options.
func (p *plan) offered(wanted topology.Demand, listed bool) []string {
	var names []string
	offer := func(name string) {
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	for _, layout := range p.layouts {
		for _, value := range layout.Values {
			switch named := isNamed(wanted, value.Name); {
			case layout.Open && listed && (!named || value.Name != tuple.ExtraField):
			case named || !value.Hidden || !wanted.Rest: // What is not wanted still serves as a spelling.
				offer(value.Name)
			}
		}
		for _, field := range wanted.Fields {
			if layout.Open && !listed && !field.IsFact() {
				offer(field.Name)
			}
		}
	}
	return names
}

// add declares a field, and reports whether any format gives it.
func (p *plan) add(spec Field, wanted topology.Demand, listed bool) bool {
	field := tuple.Field{Name: spec.Name, Type: tuple.String, Zone: p.zone}
	if !listed && !wanted.Wants(field) {
		p.fields = append(p.fields, field)
		return true
	}
	from := source{key: cmp.Or(spec.From, spec.Name), asked: listed || isNamed(wanted, spec.Name)}
	found := false
	for _, layout := range p.layouts {
		value, ok := layout.Bind(from.key, listed)
		from.values = append(from.values, value)
		if ok && !found {
			found, field.Additive = true, value.Additive
			field.Type = cmp.Or(spec.Type, typeOf(spec.Name, value, wanted.Type(spec.Name), layout.Open))
		}
	}
	if field.Type.Item() == tuple.Time {
		field.Zone = cmp.Or(p.zone, wanted.Zone(spec.Name), time.UTC)
	}
	p.fields, p.sources[spec.Name] = append(p.fields, field), from
	return found
}

// typeOf returns the type to give a value that is used as another, which saves converting it twice.
func typeOf(name string, value format.Value, used tuple.Type, open bool) tuple.Type {
	switch {
	case used == tuple.Any && name == tuple.TimeField:
		return tuple.Time
	case used == tuple.Any, value.Type.IsList(), value.Type == tuple.JSON:
		return value.Type
	case value.Type == tuple.Time && !open && (name == tuple.TimeField || used != tuple.String):
		return tuple.Time
	}
	return used
}

// alwaysMakes reports whether the input need not be asked for a field. A key may be missing from a line,
// and the input's field of that name then stands in.
func (p *plan) alwaysMakes(field tuple.Field) bool {
	_, made := p.sources[field.Name]
	return made && !slices.ContainsFunc(p.layouts, func(layout *format.Layout) bool { return layout.Open })
}
