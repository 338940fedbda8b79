// Package topology is what the author of a pipeline implements and wires: spouts that read, bolts that
// transform, and the groupings between them. Package engine runs the result.
//
//	t := topology.New("access-logs")
//	t.Spout("edge", &redis.PubSub{URL: "redis://localhost", Channels: []string{"access-logs"}})
//	t.Bolt("parse", &parse.Bolt{Format: []string{"combined"}}).From("edge")
//	t.Bolt("warehouse", &clickhouse.Sink{URL: "clickhouse://localhost", Table: "logs"}).From("parse")
//	err := engine.Run(ctx, t, engine.Options{State: "./state"})
package topology

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

// A Topology is a graph of components, without cycles. Mistakes in it are reported when it is run.
type Topology struct {
	name       string
	components []*Component
}

// A Component is a named spout or bolt in a topology.
type Component struct{ spec Spec }

// A Spec is what a topology has been told about one component. A zero value was not set.
type Spec struct {
	Name        string
	Spout       Spout // nil for a bolt
	Bolt        Bolt  // nil for a spout
	Inputs      []Input
	Parallelism int
	Tick        time.Duration
	Timeout     time.Duration
	MaxPending  int
}

// New returns an empty topology.
func New(name string) *Topology { return &Topology{name: name} }

// Name returns the name that the topology was made with.
func (t *Topology) Name() string { return t.name }

// Specs returns a copy of what has been added, in order.
func (t *Topology) Specs() []Spec {
	specs := make([]Spec, len(t.components))
	for i, component := range t.components {
		specs[i] = component.spec
		specs[i].Inputs = slices.Clone(component.spec.Inputs)
	}
	return specs
}

// Spout adds a spout.
func (t *Topology) Spout(name string, spout Spout) *Component {
	return t.add(Spec{Name: name, Spout: spout})
}

// Bolt adds a bolt. A sink is a bolt that emits nothing.
func (t *Topology) Bolt(name string, bolt Bolt) *Component {
	return t.add(Spec{Name: name, Bolt: bolt})
}

func (t *Topology) add(spec Spec) *Component {
	component := &Component{spec}
	t.components = append(t.components, component)
	return component
}

// Parallelism sets the number of tasks.
func (c *Component) Parallelism(tasks int) *Component {
	c.spec.Parallelism = tasks
	return c
}

// TickEvery gives each task of a bolt a tick every period.
func (c *Component) TickEvery(period time.Duration) *Component {
	c.spec.Tick = period
	return c
}

// Timeout sets how long a spout's tracked tuples may take before they fail. It is 30 seconds unless set.
// A bolt that holds a tuple gets that long again, plus its tick period.
func (c *Component) Timeout(timeout time.Duration) *Component {
	c.spec.Timeout = timeout
	return c
}

// MaxPending pauses a spout's task while it has this many tracked tuples that are neither acked nor failed.
func (c *Component) MaxPending(tuples int) *Component {
	c.spec.MaxPending = tuples
	return c
}

// From subscribes a bolt to a stream, written "component" or "component.stream", with LocalOrShuffle.
func (c *Component) From(stream string) *Component { return c.Grouped(stream, LocalOrShuffle()) }

// Grouped subscribes a bolt to a stream, written "component" or "component.stream".
func (c *Component) Grouped(stream string, grouping Grouping) *Component {
	from, name, _ := strings.Cut(stream, ".")
	c.spec.Inputs = append(c.spec.Inputs, Input{From: from, Stream: cmp.Or(name, Default), Grouping: grouping})
	return c
}

// An Error is a fault of one component.
type Error struct {
	Component string
	Err       error
}

func (e *Error) Error() string { return e.Component + ": " + e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }
