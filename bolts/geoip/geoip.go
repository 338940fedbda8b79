// Package geoip is the bolt that adds an address's place and network from MaxMind DB files.
// See docs/transforms.md.
package geoip

import (
	"context"
	"fmt"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/downspout-go/downspout/bolts/internal/refresh"
	"github.com/downspout-go/downspout/bolts/relay"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// Bolt adds what the databases know of an address. What they do not know is null.
type Bolt struct {
	Paths    []string      `option:"paths,required" doc:"The .mmdb files, such as GeoLite2-City and GeoLite2-ASN. Each field comes from the first that has it."`
	Field    string        `option:"field" default:"remote_addr" doc:"The field that holds the address."`
	Prefix   string        `option:"prefix" default:"geo_" doc:"The start of the added fields' names."`
	Language string        `option:"language" default:"en" doc:"The language of place names, such as de or pt-BR."`
	Refresh  time.Duration `option:"refresh,none" default:"1m" doc:"How often to look whether a file has changed, and load it if so."`

	layout    *relay.Layout
	field     int
	made      [len(fields)]int
	databases *refresh.Data[databases]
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
	if t := b.layout.Field(b.field).Type; t.Item() != tuple.IP && t.Item() != tuple.String {
		return option.Errorf("field", "%q is %s; name a field that holds an address", b.Field, t)
	}
	for i, field := range fields {
		b.made[i] = b.layout.Make(tuple.Field{Name: b.Prefix + field.Name, Type: field.Type})
	}
	d.Stream(topology.Default, b.layout.Fields()...)
	b.databases = &refresh.Data[databases]{Load: b.load, Every: b.Refresh, Files: b.Paths}
	return nil
}

// Check implements topology.Checker.
func (b *Bolt) Check(ctx context.Context, _ *topology.Task) (lines []string, err error) {
	all, err := b.load(ctx)
	if err != nil {
		return nil, err
	}
	for i, db := range *all {
		lines = append(lines, fmt.Sprintf("%s is %s of %s", b.Paths[i], db.Metadata.DatabaseType, db.Metadata.BuildTime().UTC().Format(time.DateOnly)))
	}
	return lines, nil
}

// Open implements topology.Bolt.
func (b *Bolt) Open(ctx context.Context, task *topology.Task) (topology.Executor, error) {
	if err := b.databases.Open(ctx, task); err != nil {
		return nil, err
	}
	e := &executor{
		Relay: b.layout.Open(task), Data: b.databases, bolt: b,
		address: tuple.NewColumn(tuple.Field{Type: tuple.IP}), unmatched: task.Meter("unmatched_total"),
	}
	for i, column := range b.made {
		if e.Used(column) {
			e.used = append(e.used, i)
		}
	}
	return e, nil
}

type executor struct {
	*relay.Relay
	*refresh.Data[databases]
	bolt      *Bolt
	used      []int // of fields
	finder    finder
	address   *tuple.Column
	converter tuple.Converter
	unmatched *atomic.Int64
}

func (e *executor) Execute(_ context.Context, in *tuple.Frame, out topology.Output) error {
	e.Begin(in, out)
	e.finder.use(e.Current(), e.bolt.Language)
	var unmatched int64
	for row := range in.Len() {
		found, err := e.finder.find(e.addr(in.Column(e.bolt.field), row))
		if err != nil {
			e.Reject(row, err)
		} else if len(found) == 0 {
			unmatched++
		}
		for _, i := range e.used {
			var value any
			for j := 0; j < len(found) && value == nil; j++ {
				value = found[j][i]
			}
			if err := e.converter.Append(e.Columns[e.bolt.made[i]], value); err != nil {
				return err
			}
		}
	}
	e.unmatched.Add(unmatched)
	e.SendAll()
	return nil
}

// addr returns the zero address for a null, and for text that is none, such as a host name.
func (e *executor) addr(src *tuple.Column, row int) netip.Addr {
	e.address.Truncate(0)
	if e.converter.Convert(e.address, src, row) != nil || e.address.IsNull(0) {
		return netip.Addr{}
	}
	return e.address.Addr(0)
}
