package parse

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/downspout-go/downspout/bolts/parse/internal/format"
	"github.com/downspout-go/downspout/internal/suggest"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// A plan is the compiled formats, and the fields that are made from them. Tasks share it.
type plan struct {
	formats
	zone     *time.Location
	unit     string
	fields   []tuple.Field
	sources  map[string]source // of the wanted fields, by name
	required []source
	notices  notices
}

// A source says where a field comes from.
type source struct {
	name   string
	key    string
	values []format.Value // by layout; one with no name is not in that layout
	asked  bool           // it was asked for by name
}

func newPlan(b *Bolt, wanted topology.Demand) (*plan, error) {
	p := &plan{sources: map[string]source{}, unit: b.DurationUnit}
	var err error
	if p.zone, err = time.LoadLocation(b.Zone); err != nil || b.Zone == "Local" {
		return nil, option.Errorf("zone", "there is no zone %q; write a name such as UTC or Europe/Berlin", b.Zone)
	}
	if b.Zone == "" {
		p.zone = nil // Each time is then read in the zone that it is used in.
	}
	if err := p.compile(b, cmp.Or(p.zone, wanted.Zone(tuple.TimeField))); err != nil {
		return nil, err
	}
	if err := cmp.Or(checkNames("fields", b.Fields), checkNames("envelope_fields", b.EnvelopeFields)); err != nil {
		return nil, err
	}
	inherited, err := p.inherit(b)
	if err != nil {
		return nil, err
	}
	listed := slices.Concat(b.Fields, inherited)
	offered := p.offered(wanted, len(b.Fields) > 0)
	offered = append(offered, p.parts(b.Fields, wanted, offered)...)
	for _, name := range offered {
		if !isListed(listed, name) {
			p.add(Field{Name: name}, wanted, false)
		}
	}
	for i, field := range listed {
		if !p.add(field, wanted, true) {
			key := cmp.Or(field.From, field.Name)
			return nil, option.Errorf(fmt.Sprintf("fields.%d", i), "the format has no field %q; %s", key, suggest.Hint(key, offered))
		}
	}
	for _, name := range b.Required {
		if !p.require(name) {
			return nil, option.Errorf("required", "the format has no field %q; %s", name, suggest.Hint(name, offered))
		}
	}
	return p, nil
}

func isListed(fields []Field, name string) bool {
	return slices.ContainsFunc(fields, func(field Field) bool { return field.Name == name })
}

func checkNames(key string, fields []Field) error {
	for i, field := range fields {
		if isListed(fields[:i], field.Name) {
			return option.Errorf(fmt.Sprintf("%s.%d.name", key, i), "%q is listed twice; remove one", field.Name)
		}
	}
	return nil
}

// inherit has the formats offer the envelopes' values that are kept, and returns those that fields does not list.
func (p *plan) inherit(b *Bolt) (unlisted []Field, err error) {
	for i, field := range b.EnvelopeFields {
		key, found := cmp.Or(field.From, field.Name), false
		var known []string
		for _, route := range p.routes {
			for _, layout := range route.layouts {
				found = p.layouts[layout].Inherit(field.Name, key, route.envelopes) || found
			}
			for _, envelope := range route.envelopes {
				known = append(known, envelope.Names()...)
			}
		}
		switch {
		case known == nil:
			return nil, option.Errorf("envelope_fields", "needs an envelope to take its values from")
		case !found:
			return nil, option.Errorf(fmt.Sprintf("envelope_fields.%d", i), "the envelope has no value %q; %s", key, suggest.Hint(key, known))
		case !isListed(b.Fields, field.Name):
			unlisted = append(unlisted, Field{Name: field.Name, Type: field.Type})
		}
	}
	return unlisted, nil
}

// parts has the fields that follow from a listed one do so whatever key it is from, and returns those not yet offered.
func (p *plan) parts(listed []Field, wanted topology.Demand, offered []string) (names []string) {
	for _, field := range listed {
		mapped := field.From != "" && field.From != field.Name && format.Parts[field.Name] != nil
		for _, layout := range p.layouts {
			if mapped {
				layout.Map(field.Name, field.From)
			}
		}
		for _, part := range format.Parts[field.Name] {
			if (mapped || isNamed(wanted, part)) && !slices.Contains(offered, part) && !slices.Contains(names, part) {
				names = append(names, part)
			}
		}
	}
	return names
}

// require notes a field that every row must have, whether or not it is made. It reports whether any format gives it.
func (p *plan) require(name string) bool {
	from, made := p.sources[name]
	if !made {
		from.name = name
		for _, layout := range p.layouts {
			from.values = append(from.values, layout.Watch(name))
		}
	}
	p.required = append(p.required, from)
	return slices.ContainsFunc(from.values, func(value format.Value) bool { return value.Name != "" })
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
	from := source{name: spec.Name, key: cmp.Or(spec.From, spec.Name), asked: listed || isNamed(wanted, spec.Name)}
	found := false
	for _, layout := range p.layouts {
		value, ok := layout.BindAs(spec.Name, from.key, listed, p.unit)
		from.values = append(from.values, value)
		if ok && !found {
			found = true
			field.Additive = value.Additive || spec.Type == tuple.ListOf(tuple.Float) && durationName.MatchString(spec.Name)
			field.Type = cmp.Or(spec.Type, typeOf(spec.Name, value, wanted.Type(spec.Name), layout.Open))
		}
	}
	if field.Type.Item() == tuple.Time {
		field.Zone = cmp.Or(p.zone, wanted.Zone(spec.Name), time.UTC)
	}
	p.fields = append(p.fields, field)
	p.sources[spec.Name] = from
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
