package parse

import (
	"math"
	"strconv"
	"time"

	"github.com/downspout-go/downspout/bolts/parse/internal/format"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// Nothing tells the bolt that a file is gone. So once it has more than manyHeaders, it forgets those of the files that
// have had no line for forgetAfter.
const (
	manyHeaders = 10_000
	forgetAfter = 30 * 24 * time.Hour
)

type savedHeader struct {
	format.Header
	// Used is the day of a file's last line. It is zero for other partitions, which are few.
	Used time.Time `json:"used,omitzero"`
}

// headers remembers each partition's header line in the engine's checkpoints, since after a restart in
// the middle of a file it does not come again.
type headers struct {
	state *topology.State[savedHeader]
	key   []byte
	today time.Time

	origins *tuple.Schema // of the last spout's frame
	offsets int           // where that has its offsets
}

func openHeaders(task *topology.Task) (*headers, error) {
	state, err := topology.OpenState[savedHeader](task, "headers")
	return &headers{state: state}, err
}

// keyOf names a partition, or a series of the spout if that is not zero.
func (h *headers) keyOf(r *reader, source tuple.Source, series uint64) []byte {
	h.key = h.key[:0]
	for _, part := range [...]string{r.layout.Name, source.Spout} {
		h.key = append(append(h.key, part...), 0)
	}
	if series != 0 {
		h.key = strconv.AppendUint(h.key, series, 36)
	} else {
		h.key = append(append(h.key, source.Partition...), 0)
	}
	return h.key
}

// load gives r the header of a frame's series. A series that has none yet takes the partition's last one, since a log
// that is emptied in place gets no new header line.
func (h *headers) load(r *reader, source tuple.Source) {
	saved, found := h.state.Get(h.keyOf(r, source, source.Series))
	if !found {
		saved, _ = h.state.Get(h.keyOf(r, source, 0))
	}
	r.header = saved.Header
	if source.Series == 0 {
		return
	}
	today := time.Now().UTC().Truncate(24 * time.Hour)
	if r.header.Text != "" && (!found || !saved.Used.Equal(today)) {
		h.renew(r, source, today)
	}
	if !today.Equal(h.today) {
		h.today = today
		h.forgetOld()
	}
}

// renew marks a series and its partition as in use. The partition keeps its own header, which may be a newer file's.
func (h *headers) renew(r *reader, source tuple.Source, today time.Time) {
	*h.state.Update(h.keyOf(r, source, source.Series)) = savedHeader{r.header, today}
	partition := h.keyOf(r, source, 0)
	if _, found := h.state.Get(partition); found {
		h.state.Update(partition).Used = today
	}
}

func (h *headers) forgetOld() {
	if h.state.Len() <= manyHeaders {
		return
	}
	for key, saved := range h.state.All() {
		if !saved.Used.IsZero() && h.today.Sub(saved.Used) > forgetAfter {
			h.state.Delete(key)
		}
	}
}

// save keeps the header that r has just read, for the partition and for the series.
func (h *headers) save(r *reader, source tuple.Source) {
	r.header = r.record.Header()
	var used time.Time
	if source.Series != 0 {
		used = h.today
	}
	for _, series := range [...]uint64{0, source.Series} {
		if key := h.keyOf(r, source, series); r.header.Text == "" {
			h.state.Delete(key)
		} else {
			*h.state.Update(key) = savedHeader{r.header, used}
		}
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
