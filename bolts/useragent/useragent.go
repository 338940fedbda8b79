// Package useragent is the bolt that tells the browser, system and device from a User-Agent header, by the
// rules of the ua-parser project. See docs/transforms.md.
package useragent

import (
	"context"
	"strings"
	"sync/atomic"
	"unsafe"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/downspout-go/downspout/bolts/relay"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// longestHeader is how many bytes are looked at. It bounds a header's time, and its room in the cache.
const longestHeader = 512

// Bolt adds what a header says of the client. What it does not say is null.
type Bolt struct {
	Field  string `option:"field" default:"user_agent" doc:"The field that holds the header."`
	Prefix string `option:"prefix" default:"ua_" doc:"The start of the added fields' names."`
	Cache  int    `option:"cache" default:"50000" doc:"How many distinct headers each task remembers."`

	layout *relay.Layout
	field  int
	made   [len(fields)]int
}

// Needs implements topology.Needer.
func (b *Bolt) Needs(_ context.Context, inquiry topology.Inquiry) (topology.Demand, error) {
	needs := inquiry.Wanted
	for _, field := range fields {
		needs = relay.Without(needs, b.Prefix+field.Name)
	}
	return needs.With(b.Field), nil
}

// Declare implements topology.Bolt.
func (b *Bolt) Declare(d *topology.Declaration) (err error) {
	if b.layout, err = relay.NewLayout(d); err != nil {
		return err
	}
	if b.field, err = b.layout.Lookup(b.Field); err != nil {
		return option.Under("field", err)
	}
	if t := b.layout.Field(b.field).Type; t != tuple.String {
		return option.Errorf("field", "%q is %s; name a field that holds text", b.Field, t)
	}
	for i, field := range fields {
		b.made[i] = b.layout.Make(tuple.Field{Name: b.Prefix + field.Name, Type: field.Type})
	}
	d.Stream(topology.Default, b.layout.Fields()...)
	return nil
}

// Open implements topology.Bolt.
func (b *Bolt) Open(_ context.Context, task *topology.Task) (topology.Executor, error) {
	rules, err := loadRules()
	if err != nil {
		return nil, err
	}
	cache, err := simplelru.NewLRU[string, *values](b.Cache, nil)
	return &executor{Relay: b.layout.Open(task), bolt: b, rules: rules, cache: cache, misses: task.Meter("cache_misses_total")}, err
}

type executor struct {
	*relay.Relay
	bolt      *Bolt
	rules     *rules
	cache     *simplelru.LRU[string, *values]
	misses    *atomic.Int64
	found     []*values
	converter tuple.Converter
}

func (e *executor) Execute(_ context.Context, in *tuple.Frame, out topology.Output) error {
	e.Begin(in, out)
	e.found = e.found[:0]
	for row := range in.Len() {
		e.found = append(e.found, e.describe(in.Column(e.bolt.field).Bytes(row)))
	}
	for i, column := range e.bolt.made {
		if !e.Used(column) {
			continue
		}
		for _, v := range e.found {
			if err := e.converter.Append(e.Columns[column], v[i]); err != nil {
				return err
			}
		}
	}
	e.SendAll()
	return nil
}

func (e *executor) describe(text []byte) *values {
	header := unsafe.String(unsafe.SliceData(text), min(len(text), longestHeader))
	v, cached := e.cache.Get(header)
	if !cached {
		header = strings.Clone(header)
		v = e.rules.describe(header)
		e.cache.Add(header, v)
		e.misses.Add(1)
	}
	return v
}
