package parse

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // A container may have no zone files.

	"github.com/downspout-go/downspout/bolts/parse/internal/format"
	"github.com/downspout-go/downspout/bolts/parse/internal/schema"
	"github.com/downspout-go/downspout/option"
)

// formats are a bolt's formats and envelopes, compiled.
type formats struct {
	layouts []*format.Layout
	routes  []*plannedRoute
	schemas *schema.Set // nil unless a format is one of the schemaFormats

	text   bool // a format reads text
	json   bool // a message may be a JSON array, or one JSON document on several lines
	otlp   bool // a message may be OpenTelemetry's
	headed bool // lines depend on a header line before them
	splits bool // a long line comes in several parts
}

// A plannedRoute is the layouts, by their numbers, whose lines come in the same envelopes.
type plannedRoute struct {
	names     []string
	envelopes []*format.Envelope
	layouts   []int
}

// cutEnvelopes parts a format such as "docker > combined" from the envelopes that are its alone.
func cutEnvelopes(text string) (envelopes []string, rest string) {
	for {
		name, inner, found := strings.Cut(text, ">")
		name = strings.ToLower(strings.TrimSpace(name))
		if !found || !slices.Contains(format.Envelopes, name) {
			return envelopes, text
		}
		envelopes = append(envelopes, name)
		text = strings.TrimLeft(inner, " ")
	}
}

func (f *formats) compile(b *Bolt, zone *time.Location) error {
	options := format.Options{Zone: zone, Header: b.Header, Unit: b.DurationUnit}
	if separator := strings.NewReplacer(`\t`, "\t", "tab", "\t").Replace(b.Separator); len(separator) == 1 && separator != `"` {
		options.Separator = separator[0]
	} else if separator != "" {
		return option.Errorf("separator", "cannot be %q; write one character, or tab", b.Separator)
	}
	for i, text := range b.Format {
		own, text := cutEnvelopes(text)
		route, err := f.route(slices.Concat(b.Envelope, own), b.EnvelopeKey)
		if err != nil {
			return option.Under("envelope", err)
		}
		layouts, err := f.layoutsOf(b, text, options)
		if _, placed := errors.AsType[*option.Error](err); placed {
			return err
		}
		if err != nil && len(b.Format) > 1 {
			err = option.Under(strconv.Itoa(i), err)
		}
		if err != nil {
			return option.Under("format", err)
		}
		for _, layout := range layouts {
			f.add(route, layout)
		}
	}
	return f.checkUnused(b)
}

func (f *formats) layoutsOf(b *Bolt, text string, options format.Options) ([]*format.Layout, error) {
	name := strings.ToLower(strings.TrimSpace(text))
	if !slices.Contains(schemaFormats, name) {
		return format.Compile(text, options)
	}
	if f.schemas != nil {
		return nil, errors.New("only one of a bolt's formats can be avro or protobuf")
	}
	layout, set, err := b.schemaLayout(name)
	f.schemas = set
	return []*format.Layout{layout}, err
}

// route returns the route through the named envelopes, which it adds if it is new.
func (f *formats) route(names []string, key string) (*plannedRoute, error) {
	for _, route := range f.routes {
		if slices.EqualFunc(route.names, names, strings.EqualFold) {
			return route, nil
		}
	}
	route := &plannedRoute{names: names}
	for _, name := range names {
		envelope, err := format.NewEnvelope(name, key)
		if err != nil {
			return nil, err
		}
		route.envelopes = append(route.envelopes, envelope)
		f.splits = f.splits || envelope.Splits
	}
	f.routes = append(f.routes, route)
	return route, nil
}

func (f *formats) add(route *plannedRoute, layout *format.Layout) {
	route.layouts = append(route.layouts, len(f.layouts))
	f.layouts = append(f.layouts, layout)
	outermost := layout
	if len(route.envelopes) > 0 {
		outermost = route.envelopes[0].Layout
	}
	f.text = f.text || !layout.Binary
	f.json = f.json || outermost.JSON
	f.otlp = f.otlp || outermost.Name == "otlp"
	f.headed = f.headed || layout.Headed
}

// checkUnused refuses an option that none of the formats takes.
func (f *formats) checkUnused(b *Bolt) error {
	hasJSON := func(route *plannedRoute) bool {
		return slices.ContainsFunc(route.envelopes, func(e *format.Envelope) bool { return e.Name == "json" })
	}
	switch {
	case b.EnvelopeKey != "" && !slices.ContainsFunc(f.routes, hasJSON):
		return option.Errorf("envelope_key", "is for a json envelope; write envelope: json")
	case f.schemas == nil && cmp.Or(b.Schema, b.SchemaMessage) != "":
		return option.Errorf("schema", "is for format: avro or format: protobuf")
	case f.schemas == nil && b.Registry != nil:
		return option.Errorf("registry", "is for format: avro or format: protobuf")
	}
	return nil
}
