// Package parse is the bolt that turns log lines into typed fields.
//
// It knows the formats of common web servers, proxies and load balancers, compiles one that is pasted from
// a server's config, and reads JSON, logfmt, CSV, Avro and Protobuf. It makes only the fields that are used
// downstream. See docs/formats.md.
package parse

import (
	"context"
	"runtime"
	"slices"

	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// Bolt parses each line of a field into a row. A line that it cannot parse becomes a dead letter.
type Bolt struct {
	Format         []string `option:"format,required" doc:"A preset (combined, common, main, vhost_combined, ingress_nginx, haproxy, envoy, istio, traefik, caddy, alb, elb, cloudfront, cloudflare, gcp_lb, w3c, otlp, json, logfmt, csv, avro, protobuf), a server's own format, or a regular expression. Several are tried in turn."`
	Fields         []Field  `option:"fields" doc:"For a format with keys, such as json or csv, the only fields to make. For others, fields to add or to give another type. A name alone will do."`
	Required       []string `option:"required" doc:"Fields that every line must have a value for. A line without one is a dead letter."`
	Field          string   `option:"field" default:"_raw" doc:"The field of the input that holds the text to parse."`
	Extra          string   `option:"extra" choices:"ignore,reject" doc:"What to do with a line that goes on after the last field. By default a preset ignores the rest, and a pasted format rejects the line."`
	Zone           string   `option:"zone" doc:"The zone of times that are written without one, such as Europe/Berlin. By default, that of the ClickHouse column that they fill, or else UTC."`
	DurationUnit   string   `option:"duration_unit" choices:"s,ms,us,ns" doc:"The unit that request_time is logged in, for %D and for a bare number under a key, which is otherwise taken for seconds."`
	Envelope       []string `option:"envelope" doc:"What each line is wrapped in, from the outside in: syslog, docker, cri, compose, timestamp, otlp or json."`
	EnvelopeKey    string   `option:"envelope_key" doc:"The key or dotted path that holds the line in a json envelope. By default, message, or else log."`
	EnvelopeFields []Field  `option:"envelope_fields" doc:"The envelopes' values to keep, such as pod. A line's own field of that name comes first."`
	Header         []string `option:"header" doc:"The column names of csv, w3c or cloudfront lines that come without a header line."`
	Separator      string   `option:"separator" doc:"The character between csv values. By default, the header's comma, semicolon, tab or |."`

	Schema        string    `option:"schema" doc:"The .avsc or .proto file that avro or protobuf messages were written with."`
	SchemaMessage string    `option:"schema_message" doc:"The message of the .proto file to read, if it defines several."`
	Registry      *Registry `option:"registry" doc:"A schema registry with Confluent's API, for avro or protobuf."`

	plan *plan
}

// IndexField is the fact that gives an event's place in its message, from 0. With the spout's partition and offset,
// it tells each row from every other.
const IndexField = "_index"

// A Field is one field to make.
type Field struct {
	Name string     `option:"name,required" doc:"The field's name."`
	From string     `option:"from" doc:"The key, dotted path or field to take it from, if not its name."`
	Type tuple.Type `option:"type" doc:"Its type, such as int or []string. By default, the type that it is used as."`
}

// UnmarshalText reads the short form, a name.
func (f *Field) UnmarshalText(text []byte) error {
	f.Name = string(text)
	return nil
}

// Needs asks for the text to parse, and for the wanted fields that the input may have to give.
func (b *Bolt) Needs(_ context.Context, inquiry topology.Inquiry) (topology.Demand, error) {
	p, err := newPlan(b, inquiry.Wanted)
	if err != nil {
		return topology.Demand{}, err
	}
	needs := inquiry.Wanted
	needs.Fields = slices.DeleteFunc(slices.Clone(needs.Fields), p.alwaysMakes)
	return needs.Union(topology.Demand{Fields: []tuple.Field{{Name: b.Field, Type: tuple.String}}}), nil
}

// Declare declares the format's fields, followed by those of the input.
func (b *Bolt) Declare(d *topology.Declaration) error {
	input, err := d.Input()
	if err != nil {
		return err
	}
	i, err := input.Lookup(b.Field)
	if err != nil {
		return option.Errorf("field", "%w", err)
	}
	if t := input.Fields()[i].Type; t != tuple.String && t != tuple.JSON {
		return option.Errorf("field", "%q is of type %s; name a field that holds text", b.Field, t)
	}
	if b.plan, err = newPlan(b, d.Wanted); err != nil {
		return err
	}
	fields := slices.Clone(b.plan.fields)
	if indexOf(fields, IndexField) < 0 {
		fields = append(fields, tuple.Field{Name: IndexField, Type: tuple.Int})
	}
	for _, field := range input.Fields() {
		// The parsed text would only repeat the fields, so it is passed on like a fact: on request.
		unasked := field.Name == b.Field && !field.IsFact() && !isNamed(d.Wanted, field.Name)
		if !unasked && indexOf(fields, field.Name) < 0 {
			fields = append(fields, field)
		}
	}
	d.Stream(topology.Default, fields...)
	d.Parallelism = runtime.GOMAXPROCS(0)
	d.Single = b.plan.headed || b.plan.splits // One task keeps a header before its lines, and a line's parts in order.
	return nil
}

// Open starts one task.
func (b *Bolt) Open(_ context.Context, task *topology.Task) (topology.Executor, error) {
	return newExecutor(b, task)
}

func indexOf(fields []tuple.Field, name string) int {
	return slices.IndexFunc(fields, func(field tuple.Field) bool { return field.Name == name })
}

func isNamed(wanted topology.Demand, name string) bool { return indexOf(wanted.Fields, name) >= 0 }
