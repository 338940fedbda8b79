package outbox

import (
	"slices"
	"time"

	"github.com/downspout-go/downspout/internal/checkpoint"
	"github.com/downspout-go/downspout/tuple"
)

const (
	// chunkBytes is where a batch's frames stop growing. It is also the most that one damaged record costs.
	chunkBytes = 1 << 20
	// maxChunkRecords is how many checkpoints may each save a few rows of one frame, before the frame is saved
	// again in one piece. Without that, a trickle of rows in a long outage would fill the manifest.
	maxChunkRecords = 64
)

// A status is how far a sealed batch has come.
type status int

const (
	unsaved status = iota
	saving         // it is in the checkpoint that is being written
	ready
	sending
	delivered
	confirming // it is delivered, as the checkpoint that is being written will say
	confirmed
)

type batch struct {
	token    string
	number   uint64 // shared by the parts of a refused batch
	status   status
	resent   bool
	oldest   time.Time // when the source got its oldest row; zero if unknown
	replayed bool      // its rows are dead letters that the destination has refused before
	waitsFor string    // the destination whose siding it belongs to, if any

	frames    []*tuple.Frame // nil while the batch is on disk only
	rows      int
	bytes     int
	footprint int // the memory of frames, whenever it has them

	// The records have all of frames[:fullFrames], and the first lastRows of the next frame in lastRecords pieces.
	records     []*checkpoint.Ref
	fullFrames  int
	lastRows    int
	lastRecords int
	// recorded says that the batch is sealed, and that the records have all of it.
	recorded bool
}

// append copies rows into the batch, and returns their size and how much memory the batch has gained.
func (b *batch) append(frame *tuple.Frame, from, to int) (size, grown int) {
	size = frame.Size(from, to)
	b.rows += to - from
	rowSize := size/(to-from) + 1
	if len(b.frames) == 0 {
		grown += b.addChunk(frame.Schema().NewFrame())
	}
	// Every chunk is filled to the same size, so that a recycled one need not grow.
	for from < to {
		chunk := b.frames[len(b.frames)-1]
		fit := (chunkBytes - chunk.Size(0, chunk.Len())) / rowSize
		if fit <= 0 && chunk.Len() > 0 {
			grown += b.addChunk(chunk.NewAlike())
			continue
		}
		end := min(from+max(fit, 1), to)
		grown -= chunk.Footprint()
		chunk.AppendRange(frame, from, end)
		grown += chunk.Footprint()
		from = end
	}
	b.bytes += size
	b.footprint += grown
	if at, known := frame.Received(); known && (b.oldest.IsZero() || at.Before(b.oldest)) {
		b.oldest = at
	}
	return size, grown
}

func (b *batch) addChunk(chunk *tuple.Frame) (footprint int) {
	b.frames = append(b.frames, chunk)
	return chunk.Footprint()
}

// record adds the rows that no record has to blob, and reports whether there were any.
func (b *batch) record(blob *checkpoint.Blob) (added bool) {
	if b.recorded {
		return false
	}
	for i := b.fullFrames; i < len(b.frames); i++ {
		if i > b.fullFrames {
			b.fullFrames, b.lastRows, b.lastRecords = i, 0, 0
		}
		frame := b.frames[i]
		if b.lastRows == frame.Len() {
			continue
		}
		if b.lastRecords == maxChunkRecords {
			b.records = slices.Clone(b.records[:len(b.records)-b.lastRecords]) // The last manifest shares the slice.
			b.lastRows, b.lastRecords = 0, 0
		}
		b.records = append(b.records, blob.AddRows(frame, b.lastRows, frame.Len()))
		b.lastRows = frame.Len()
		b.lastRecords++
		added = true
	}
	return added
}

// forgetRecords makes the next call of record save each frame afresh, in one piece.
func (b *batch) forgetRecords() {
	b.records = nil
	b.fullFrames, b.lastRows, b.lastRecords = 0, 0, 0
}

func (b *batch) saved(open bool) checkpoint.Batch {
	return checkpoint.Batch{Token: b.token, Rows: b.rows, Open: open, Records: b.records, WaitsFor: b.waitsFor}
}
