package outbox

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/downspout-go/downspout/engine/internal/run"
	"github.com/downspout-go/downspout/engine/internal/runtest"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// A table notes the ids and tokens that it is given.
type table struct {
	ids    []int64
	tokens []string
}

func (c *table) Deliver(_ context.Context, batch topology.Batch) error {
	for _, frame := range batch.Frames {
		c.ids = append(c.ids, frame.Column(0).Ints()...)
	}
	c.tokens = append(c.tokens, batch.Token)
	return nil
}

func open(t *testing.T, state string, to *table) (*run.Run, *Set, *Appender) {
	r := runtest.Start(t, state, 1<<20)
	set := NewSet(r, 1<<30)
	o := set.Add(runtest.Component(r, "out", 1), nil)
	appender := o.Join(0, to, 0)
	o.Restore()
	set.Launch()
	return r, set, appender
}

var ids = tuple.MustSchema(tuple.Field{Name: "id", Type: tuple.Int})

func appendID(a *Appender, id int64) {
	frame := ids.NewFrame()
	frame.Column(0).AppendInt(id)
	frame.EndRow(tuple.NoParent)
	a.Append(frame, 0, 1)
}

func TestABatchIsSentOnlyOnceSavedAndAgainUnderItsToken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		state, to := t.TempDir(), new(table)
		r, set, appender := open(t, state, to)
		appendID(appender, 7)
		appender.Seal()
		synctest.Wait()
		if len(to.ids) > 0 {
			t.Fatal("a batch was sent before it was saved")
		}
		runtest.Checkpoint(t, r, set)
		synctest.Wait()
		runtest.Kill(r) // Its delivery is not saved.

		r, set, _ = open(t, state, to)
		if r.Budget.Used() > 0 {
			t.Error("a restored batch was read before its turn")
		}
		runtest.Checkpoint(t, r, set)
		synctest.Wait()
		if !slices.Equal(to.ids, []int64{7, 7}) || to.tokens[0] != to.tokens[1] || r.Budget.Used() != 0 {
			t.Errorf("the table got %v under %v, and %d bytes are in use", to.ids, to.tokens, r.Budget.Used())
		}
	})
}

func TestATrickleIntoAnOpenBatchStaysInFewRecords(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		state, to := t.TempDir(), new(table)
		r, set, appender := open(t, state, to)
		var want []int64
		for id := range int64(maxChunkRecords + 5) {
			appendID(appender, id)
			want = append(want, id)
			runtest.Checkpoint(t, r, set)
		}
		if records := len(r.Last.Load().Components["out"].Batches[0].Records); records != 5 {
			t.Errorf("the batch is in %d records", records)
		}
		runtest.Kill(r)
		r, set, _ = open(t, state, to)
		runtest.Checkpoint(t, r, set)
		synctest.Wait()
		if !slices.Equal(to.ids, want) {
			t.Errorf("the table got %v", to.ids)
		}
	})
}
