package parse

import (
	"math"

	"github.com/downspout-go/downspout/bolts/parse/internal/format"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// headers remembers each partition's header line in the engine's checkpoints, since after a restart in
// the middle of a file it does not come again.
type headers struct {
	state *topology.State[format.Header]
	key   []byte

	origins *tuple.Schema // of the last spout's frame
	offsets int           // where that has its offsets
}

func openHeaders(task *topology.Task) (*headers, error) {
	state, err := topology.OpenState[format.Header](task, "headers")
	return &headers{state: state}, err
}

func (h *headers) keyOf(r *reader, source tuple.Source) []byte {
	h.key = h.key[:0]
	for _, part := range [...]string{r.layout.Name, source.Spout, source.Partition} {
		h.key = append(append(h.key, part...), 0)
	}
	return h.key
}

// load gives r the header of a frame's partition.
func (h *headers) load(r *reader, source tuple.Source) { r.header, _ = h.state.Get(h.keyOf(r, source)) }

// save keeps the header that r has just read.
func (h *headers) save(r *reader, source tuple.Source) {
	switch r.header = r.record.Header(); r.header.Text {
	case "":
		h.state.Delete(h.keyOf(r, source))
	default:
		*h.state.Update(h.keyOf(r, source)) = r.header
	}
}

// offsetOf returns the place of a tuple's message in its partition. One with no place comes after any header.
func (h *headers) offsetOf(t tuple.Tuple) int64 {
	origin, known := t.Origin()
	if known && origin.Frame().Schema() != h.origins {
		h.origins = origin.Frame().Schema()
		h.offsets = h.origins.Index(tuple.OffsetField)
	}
	if !known || h.offsets < 0 || origin.Frame().Column(h.offsets).Type() != tuple.Int {
		return math.MaxInt64
	}
	return origin.Frame().Column(h.offsets).Ints()[origin.Row()]
}
