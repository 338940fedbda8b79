// Package http is a sink that sends rows to a web service, such as a chat's webhook. See docs/other-sinks.md.
package http

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/downspout-go/downspout/batching"
	"github.com/downspout-go/downspout/internal/place"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/sinks/internal/fields"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// The values of [Sink.Per].
const (
	PerRow   = "row"
	PerBatch = "batch"
)

// The values of [Sink.Format].
const (
	JSON      = "json"
	JSONLines = "jsonl"
	Form      = "form"
	Text      = "text"
)

// Sink sends a request for each row or each batch, at least once. A request that is sent again has the same
// Idempotency-Key.
type Sink struct {
	URL     option.Secret   `option:"url,required" doc:"Where to send, as http:// or https://. With per: row, {{field}} in its path or query stands for the row's value."`
	Method  string          `option:"method" default:"post" choices:"post,put,patch,get" doc:"The request's method. A get has no body."`
	Headers []Header        `option:"headers" doc:"Further headers."`
	Per     string          `option:"per" default:"row" choices:"row,batch" doc:"Whether each row is a request, or each batch."`
	Format  string          `option:"format" default:"json" choices:"json,jsonl,form,text" doc:"The kind of body. A batch is a JSON array, or with jsonl or text a line for each row."`
	Body    string          `option:"body" doc:"What to send for a row, with {{field}} for its values. By default, the row as a JSON object, or as a form."`
	Fields  []string        `option:"fields" doc:"The fields to send if there is no body. By default, all that do not start with _."`
	Batch   batching.Limits `option:"batch" doc:"When rows are sent. Here size is 1000 by default."`
	Timeout time.Duration   `option:"timeout" default:"30s" doc:"How long a request may take before it is sent again."`
	TLS     *option.TLS     `option:"tls" doc:"Your own authority, or a client certificate, for an https:// url."`
}

// A Header is sent with each request.
type Header struct {
	Name  string        `option:"name,required" doc:"The header, such as Authorization."`
	Value option.Secret `option:"value,required" doc:"Its value. With per: row, {{field}} stands for the row's value."`
}

// defaultBatchSize keeps a body within what web servers take, and what a crash repeats small.
const defaultBatchSize = 1000

// Needs implements topology.Needer.
func (s *Sink) Needs(context.Context, topology.Inquiry) (topology.Demand, error) {
	shape, err := s.shape()
	if err != nil {
		return topology.Demand{}, err
	}
	demand := topology.Demand{Rest: shape.sendsFields && len(s.Fields) == 0}.With(s.Fields...)
	for _, use := range shape.uses() {
		demand = demand.With(use.field)
	}
	return demand, nil
}

// Declare implements topology.Bolt.
func (s *Sink) Declare(d *topology.Declaration) error {
	d.Single = true // Requests go out in order.
	input, err := d.Input()
	if err != nil {
		return err
	}
	shape, err := s.shape()
	if err != nil {
		return err
	}
	if _, err := s.columns(input, shape); err != nil {
		return err
	}
	_, err = s.TLS.Config()
	return err
}

// columns returns the fields to send, followed by those that the templates name.
func (s *Sink) columns(input *tuple.Schema, shape *shape) (columns []batching.Column, err error) {
	if shape.sendsFields {
		if columns, err = fields.Columns(input, s.Fields); err != nil {
			return nil, err
		}
	}
	for _, use := range shape.uses() {
		if _, err := input.Lookup(use.field); err != nil {
			return nil, option.Under(use.option, err)
		}
		name := use.field
		if shape.sendsFields {
			name = templateColumn + name
		}
		if !slices.ContainsFunc(columns, func(c batching.Column) bool { return c.Name == name || c.Name == use.field }) {
			columns = append(columns, batching.Column{Name: name, From: use.field})
		}
	}
	if len(columns) == 0 { // The request says nothing of its row, but a batch needs a column to count them.
		columns = []batching.Column{{Name: templateColumn, Type: tuple.Bool, Make: nulls}}
	}
	return columns, nil
}

func nulls(in *tuple.Frame, _ func(int, error)) *tuple.Column {
	column := tuple.MustSchema(tuple.Field{Name: templateColumn, Type: tuple.Bool}).NewFrame().Column(0)
	for range in.Len() {
		column.AppendNull()
	}
	return column
}

// Check implements topology.Checker. It sends nothing, since any request may have an effect.
func (s *Sink) Check(context.Context, *topology.Task) ([]string, error) {
	return []string{"at least once, and exactly once if the receiver ignores an Idempotency-Key that it has seen; the url was not tried"}, nil
}

// Destination implements topology.Destined. A webhook's path is its password, so only a digest stands for it.
func (s *Sink) Destination() string {
	hosts, path, _ := place.SplitURL(string(s.URL))
	return "http " + place.Hosts(hosts, "80", "443") + " " + place.Digest([]string{path})
}

// Open implements topology.Bolt.
func (s *Sink) Open(_ context.Context, task *topology.Task) (topology.Executor, error) {
	shape, err := s.shape()
	if err != nil {
		return nil, err
	}
	columns, err := s.columns(task.Input, shape)
	if err != nil {
		return nil, err
	}
	courier, err := newCourier(s, shape)
	if err != nil {
		return nil, err
	}
	limits := s.Batch
	limits.Size = cmp.Or(limits.Size, defaultBatchSize)
	// A window of one keeps what a crash repeats to one batch.
	return batching.Open(task, limits, batching.Target{Columns: columns, Writer: courier, Window: 1})
}
