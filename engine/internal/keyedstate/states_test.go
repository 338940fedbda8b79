package keyedstate

import (
	"testing"

	"github.com/downspout-go/downspout/engine/internal/runtest"
	"github.com/downspout-go/downspout/topology"
)

// counts has one small number in each key group.
type counts struct {
	values  [topology.KeyGroups]byte
	changed [topology.KeyGroups]bool
}

func (c *counts) AppendAll(dst []byte, group int) []byte {
	c.changed[group] = false
	return append(dst, c.values[group])
}

func (c *counts) AppendChanges(dst []byte, group int) []byte {
	if !c.changed[group] {
		return dst
	}
	return c.AppendAll(dst, group)
}

func (c *counts) Load(group int, saved []byte) error {
	c.values[group] = saved[0]
	return nil
}

func (*counts) Size() int { return topology.KeyGroups }

func TestTheLogStaysShortAndEachTaskGetsItsOwnGroupsBack(t *testing.T) {
	const rounds = 40
	state := t.TempDir()
	r := runtest.Start(t, state, 1<<20)
	states, all := New(r, runtest.Component(r, "count", 1)), new(counts)
	if err := states.Restore(0, "counts", "bytes", all); err != nil {
		t.Fatal(err)
	}
	for range rounds {
		for group := range all.values {
			all.values[group]++
			all.changed[group] = true
		}
		states.Capture(0)
		runtest.Checkpoint(t, r, states)
	}
	if records := len(r.Last.Load().Components["count"].States["counts"].Records); records > 5 {
		t.Errorf("the log has %d records", records)
	}

	r = runtest.Start(t, state, 1<<20)
	states, second := New(r, runtest.Component(r, "count", 2)), new(counts)
	if states.CheckRestored() == nil || states.Restore(1, "counts", "words", second) == nil {
		t.Error("a state that is not asked for, or has another layout, is not refused")
	}
	if err := states.Restore(1, "counts", "bytes", second); err != nil {
		t.Fatal(err)
	}
	for group, value := range second.values {
		if want := byte(topology.Owner(group, 2) * rounds); value != want {
			t.Fatalf("the second of two tasks has %d in group %d, want %d", value, group, want)
		}
	}
}
