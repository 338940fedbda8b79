package exchange

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/downspout-go/downspout/engine/internal/commit"
	"github.com/downspout-go/downspout/engine/internal/outbox"
	"github.com/downspout-go/downspout/engine/internal/runtest"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// A wire keeps the messages that it is given, as the inbound spout would emit them.
type wire struct{ messages *tuple.Frame }

func (w wire) Deliver(_ context.Context, batch topology.Batch) error {
	for _, frame := range batch.Frames {
		w.messages.Column(0).AppendRange(frame.Named("message"), 0, frame.Len())
		w.messages.EndRows(tuple.Sequence(frame.Len()))
	}
	return nil
}

type liveOutput struct{ topology.Output }

func (liveOutput) Flush() []int    { return nil }
func (liveOutput) Replaying() bool { return false }

func TestAFrameIsCutIntoMessagesAndTakenInOnceHoweverOftenTheyCome(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		texts := tuple.MustSchema(tuple.Field{Name: tuple.RawField, Type: tuple.String})
		r := runtest.Start(t, t.TempDir(), 64<<20)
		component, outboxes, link := runtest.Component(r, Name, 1), outbox.NewSet(r, 1<<30), wire{texts.NewFrame()}
		var received []int
		x := Add(topology.New("test"), r, nil, link)
		x.Attach(component, outboxes.Add(component, nil), commit.NewSource(r, component, nil), func(to Address, saved []byte) (error, error) {
			frame, err := tuple.Decode(saved, nil)
			if err != nil || to.To != "count" {
				t.Fatalf("a frame came for %q, with %v", to.To, err)
			}
			received = append(received, frame.Len())
			return nil, nil
		})
		outboxes.Launch()

		frame := texts.NewFrame()
		for range 4 {
			frame.Column(0).AppendBytes(make([]byte, messageBytes/3))
			frame.EndRow(tuple.NoParent)
		}
		x.Send(Address{To: "count"}, frame)
		runtest.Checkpoint(t, r, x, outboxes)
		synctest.Wait()
		for range 2 {
			if err := x.Execute(t.Context(), link.messages, liveOutput{}); err != nil {
				t.Fatal(err)
			}
		}
		if !slices.Equal(received, []int{2, 2}) || component.Meters.Get(meterRepeats).Load() != 2 {
			t.Errorf("frames of %v rows were taken in", received)
		}
	})
}
