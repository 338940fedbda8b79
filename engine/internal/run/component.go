package run

import (
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"

	"github.com/downspout-go/downspout/internal/checkpoint"
	"github.com/downspout-go/downspout/internal/plan"
	"github.com/downspout-go/downspout/topology"
)

// A Component is a spout or bolt, as every part of the engine sees it.
type Component struct {
	*plan.Node
	Log    *slog.Logger
	Meters Meters
	// Restored is what the checkpoint had of the component when the run began. The first draft empties it.
	Restored checkpoint.Component
}

// RowsIn returns the count of the rows that the component has been given.
func (c *Component) RowsIn() *atomic.Int64 { return c.Meters.Get(meterRowsIn) }

// RowsOut returns the count of the rows that it has emitted.
func (c *Component) RowsOut() *atomic.Int64 { return c.Meters.Get(meterRowsOut) }

// Fault returns err with the component's name, or nil.
func (c *Component) Fault(err error) error {
	if err == nil {
		return nil
	}
	return &topology.Error{Component: c.Name, Err: err}
}

// SkipDamage logs and counts a saved record that cannot be read, and returns any other error.
func (c *Component) SkipDamage(err error, lost string) error {
	if errors.Is(err, checkpoint.ErrDamaged) {
		c.Meters.Get(meterDamaged).Add(1)
	}
	return SkipDamage(c.Log, err, lost)
}

// SkipDamage logs a saved record that cannot be read, and returns any other error.
func SkipDamage(log *slog.Logger, err error, lost string) error {
	if !errors.Is(err, checkpoint.ErrDamaged) {
		return err
	}
	log.Error("saved data is damaged, and is skipped", "lost", lost, "error", err)
	return nil
}

// Unusable refuses to start on what the component has saved.
func (c *Component) Unusable(why string) error { return Unusable(c.Name, &c.Restored, why) }

// An UnusableError refuses a start because the topology does not fit the state. No wait can cure it.
type UnusableError struct{ error }

// Unusable refuses to start on what a component has saved, and says how to go on.
func Unusable(name string, saved *checkpoint.Component, why string) error {
	fix := "`downspout state drop " + name + "`"
	if len(saved.Batches) > 0 {
		fix = "`downspout state drop --batches " + name + "`"
	}
	return UnusableError{fmt.Errorf("component %q %s, but has saved %s; put it back as it was, or discard that with %s",
		name, why, saved.Summary(), fix)}
}
