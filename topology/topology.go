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
	"strings"
	"time"
)

// A Topology is a graph of components, without cycles. Mistakes in it are reported by [NewPlan].
type Topology struct {
	name       string
	components []*Component
}

// A Component is a named spout or bolt in a topology.
type Component struct {
	name        string
	spout       Spout
	bolt        Bolt
	inputs      []Input
	parallelism int
	tick        time.Duration
	timeout     time.Duration
	maxPending  int
}

// New returns an empty topology.
func New(name string) *Topology { return &Topology{name: name} }

// Spout adds a spout.
func (t *Topology) Spout(name string, spout Spout) *Component {
	return t.add(&Component{name: name, spout: spout})
}

// Bolt adds a bolt. A sink is a bolt that emits nothing.
func (t *Topology) Bolt(name string, bolt Bolt) *Component {
	return t.add(&Component{name: name, bolt: bolt})
}

func (t *Topology) add(component *Component) *Component {
	t.components = append(t.components, component)
	return component
}

// Parallelism sets the number of tasks.
func (c *Component) Parallelism(tasks int) *Component {
	c.parallelism = tasks
	return c
}

// TickEvery gives each task of a bolt a tick every period.
func (c *Component) TickEvery(period time.Duration) *Component {
	c.tick = period
	return c
}

// Timeout sets how long a spout's tracked tuples may take before they fail. It is 30 seconds unless set.
// A bolt that holds a tuple gets that long again, plus its tick period.
func (c *Component) Timeout(timeout time.Duration) *Component {
	c.timeout = timeout
	return c
}

// MaxPending pauses a spout's task while it has this many tracked tuples that are neither acked nor failed.
func (c *Component) MaxPending(tuples int) *Component {
	c.maxPending = tuples
	return c
}

// From subscribes a bolt to a stream, written "component" or "component.stream", with LocalOrShuffle.
func (c *Component) From(stream string) *Component { return c.Grouped(stream, LocalOrShuffle()) }

// Grouped subscribes a bolt to a stream, written "component" or "component.stream".
func (c *Component) Grouped(stream string, grouping Grouping) *Component {
	from, name, _ := strings.Cut(stream, ".")
	c.inputs = append(c.inputs, Input{From: from, Stream: cmp.Or(name, Default), Grouping: grouping})
	return c
}

// An Error is a fault of one component.
type Error struct {
	Component string
	Err       error
}

func (e *Error) Error() string { return e.Component + ": " + e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }
