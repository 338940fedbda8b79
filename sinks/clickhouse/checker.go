package clickhouse

import (
	"fmt"
	"slices"

	"github.com/downspout-go/downspout/batching"
	"github.com/downspout-go/downspout/internal/clickhouse/native"
	"github.com/downspout-go/downspout/tuple"
)

const statusField = "status"

// checker returns a column's check, which follows the table when the column is retyped. Where it cannot,
// it leaves the values to the check at delivery.
func (c *courier) checker(batched batching.Column) func(*tuple.Column, native.Reject) {
	sink := *c.sink // A late start changes the courier's own while the task checks rows.
	var checked *table
	var encoder *native.Encoder
	var missing error
	return func(values *tuple.Column, reject native.Reject) {
		if t := c.table.Load(); t != checked {
			current, _ := t.column(batched.Name)
			encoder, _ = sink.encoder(current)
			missing = sink.missingStatus(current, encoder)
			checked = t
		}
		if encoder != nil && encoder.Field == batched.Type {
			encoder.Check(values, reject)
		}
		if missing == nil {
			return
		}
		for row, null := range values.Nulls() {
			if null {
				reject(row, missing)
			}
		}
	}
}

// missingStatus returns the reason to refuse a null in c, if c holds the status and would store 0 for it.
// That would hide every error of a log whose key was renamed.
func (s *Sink) missingStatus(c column, encoder *native.Encoder) error {
	isStatus := c.Name == statusField || s.source(c.Name) == statusField
	isWhole := encoder != nil && (encoder.Field == tuple.Int || encoder.Field == tuple.Uint)
	if !isStatus || !isWhole || encoder.Nullable || c.hasDefault() || slices.Contains(s.added, c.Name) {
		return nil
	}
	return fmt.Errorf("the status is missing, and would be stored as 0; to store such rows, make column %q Nullable or give it DEFAULT 0", c.Name)
}
