package exchange

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

const meterRepeats = "repeats_dropped_total"

// An Output is a topology.Output that knows whether its frame is made of replayed dead letters.
type Output interface {
	topology.Output
	Replaying() bool
}

// Execute implements topology.Executor. Out must be an [Output].
func (x *Exchange) Execute(_ context.Context, in *tuple.Frame, out topology.Output) error {
	out.Flush() // What is handed on cannot be taken back, so the engine must not repeat this call.
	// A replayed dead letter has an old number, and yet its tuples have not been taken in.
	replaying := out.(Output).Replaying()
	for row := range in.Len() {
		line, body, _ := bytes.Cut(in.Named(tuple.RawField).Bytes(row), []byte("\n"))
		var h header
		switch err := json.Unmarshal(line, &h); {
		case err != nil || h.Sender == "":
			out.Reject(in.Tuple(row), errors.New("not a message from another worker"))
		case h.Version != version:
			return fmt.Errorf("another worker sends format version %d, and this release reads version %d; run a newer release",
				h.Version, version)
		case !replaying && x.isRepeat(in.Source().Partition, h):
			x.component.Meters.Get(meterRepeats).Add(1)
		case h.Clock != nil:
			x.hearClock(*h.Clock)
		default:
			rejected, err := x.receive(h.Address, body)
			if err != nil {
				return err
			}
			if rejected != nil {
				out.Reject(in.Tuple(row), rejected)
			}
		}
	}
	return nil
}

// isRepeat reports whether a message has come before, and notes that it now has.
func (x *Exchange) isRepeat(partition string, h header) bool {
	key := partition + " from " + h.Sender
	if int64(h.Number) <= x.heard.Position(key).Offset {
		return true
	}
	x.heard.Move(map[string]*topology.Position{key: {Offset: int64(h.Number)}})
	return false
}
