package engine

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/downspout-go/downspout/internal/checkpoint"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// A batch's frames stop growing at this size, which is also the most that one damaged record costs.
const chunkBytes = 1 << 20

// An outbox is a component's batches, from their first row until their delivery is saved. The engine's
// ledger guards it, but for the rows of an open batch, which are its task's alone between cuts.
type outbox struct {
	node     *node
	couriers []topology.Courier
	window   int

	opened  uint64 // batches so far; numbers them
	tokens  uint64
	open    []*openBatch
	queue   []*batch // sealed, in the order of sending
	changed bool
	moved   broadcast
}

type batchStatus int

const (
	unsaved batchStatus = iota
	saving
	ready
	sending
	delivered
	confirming // delivered, as the checkpoint being written will say
	confirmed
)

type batch struct {
	token    string
	number   uint64 // shared by the parts of a refused batch
	status   batchStatus
	resent   bool
	oldest   time.Time // when the source got its oldest row; zero if unknown
	replayed bool      // its rows are dead letters that the destination has refused before

	frames    []*tuple.Frame
	rows      int
	bytes     int
	footprint int

	// What checkpoints have taken: all of frames[:savedFrames], and savedRows of the next.
	records     []*checkpoint.Ref
	savedFrames int
	savedRows   int
}

// An openBatch is one task's topology.Outbox.
type openBatch struct {
	outbox *outbox
	batch  *batch // nil while there are no rows
}

// nowhere is the courier of a dry run.
type nowhere struct{}

func (nowhere) Deliver(context.Context, topology.Batch) error { return nil }

func (t *boltTask) Outbox(courier topology.Courier, window int) topology.Outbox {
	n := t.node
	if n.outbox == nil {
		n.outbox = &outbox{node: n, couriers: make([]topology.Courier, n.Tasks), open: make([]*openBatch, n.Tasks)}
	}
	switch options := &n.engine.options; {
	case options.Divert != nil:
		courier, window = options.Divert, 0
	case options.DryRun:
		courier, window = nowhere{}, 0
	}
	// Every worker writes to the same destination.
	if n.outbox.window = max(1, window/n.engine.worker.Count); window <= 0 {
		n.outbox.window = math.MaxInt
	}
	t.batch = &openBatch{outbox: n.outbox}
	n.outbox.couriers[t.index], n.outbox.open[t.index] = courier, t.batch
	return t.batch
}

func (o *outbox) newToken() string {
	o.tokens++
	return fmt.Sprintf("%s-%s-%d", o.node.engine.runID, o.node.Name, o.tokens)
}

func (o *outbox) newBatch() *batch {
	o.opened++
	return &batch{token: o.newToken(), number: o.opened}
}

func (ob *openBatch) Append(frame *tuple.Frame, from, to int) {
	if from == to {
		return
	}
	if ob.batch != nil && !ob.batch.frames[0].Schema().Equal(frame.Schema()) {
		ob.Seal()
	}
	if o := ob.outbox; ob.batch == nil {
		o.node.engine.ledger.Lock()
		ob.batch = o.newBatch()
		o.node.engine.ledger.Unlock()
	}
	ob.outbox.append(ob.batch, frame, from, to)
}

func (o *outbox) append(b *batch, frame *tuple.Frame, from, to int) {
	size, before := frame.Size(from, to), 0
	if n := len(b.frames); n == 0 || b.frames[n-1].Size(0, b.frames[n-1].Len())+size > chunkBytes {
		b.frames = append(b.frames, frame.Schema().NewFrame())
	} else {
		before = b.frames[n-1].Footprint()
	}
	chunk := b.frames[len(b.frames)-1]
	chunk.AppendRange(frame, from, to)
	o.account(b, to-from, chunk.Footprint()-before)
	b.bytes += size
	o.node.engine.budget.unsavedBytes.Add(int64(size))
	if at, known := frame.Received(); known && (b.oldest.IsZero() || at.Before(b.oldest)) {
		b.oldest = at
	}
}

func (o *outbox) account(b *batch, rows, footprint int) {
	b.rows, b.footprint = b.rows+rows, b.footprint+footprint
	o.node.engine.budget.take(footprint)
	o.node.meters.get(meterUndelivered).Add(int64(rows))
}

func (ob *openBatch) Open() (rows, bytes int) {
	if ob.batch == nil {
		return 0, 0
	}
	return ob.batch.rows, ob.batch.bytes
}

func (ob *openBatch) Waiting() (batches int) {
	e := ob.outbox.node.engine
	e.ledger.Lock()
	defer e.ledger.Unlock()
	for _, b := range ob.outbox.queue {
		if b.status < delivered {
			batches++
		}
	}
	return batches
}

func (ob *openBatch) Seal() {
	if ob.batch != nil {
		e := ob.outbox.node.engine
		e.ledger.Lock()
		defer e.ledger.Unlock()
		ob.outbox.enqueue(len(ob.outbox.queue), ob.batch)
		ob.batch = nil
	}
}

func (o *outbox) enqueue(at int, batches ...*batch) {
	e := o.node.engine
	o.queue, o.changed = slices.Insert(o.queue, at, batches...), true
	for _, b := range batches {
		e.budget.sealed.Add(1)
		e.budget.sealedBytes.Add(int64(b.footprint))
	}
	e.checkpointDue.raise()
}

// free gives back a sealed batch's memory.
func (o *outbox) free(b *batch) {
	e := o.node.engine
	for _, frame := range b.frames {
		frame.Release()
	}
	b.frames = nil
	o.node.meters.get(meterUndelivered).Add(-int64(b.rows))
	e.budget.sealed.Add(-1)
	e.budget.sealedBytes.Add(-int64(b.footprint))
	e.budget.give(b.footprint)
	e.budget.freed.raise()
}

// save adds the rows that no checkpoint has to blob, and returns the batches that are not delivered.
func (o *outbox) save(blob *checkpoint.Blob) (batches []checkpoint.Batch, changed bool) {
	list := func(b *batch, open bool) {
		for i := b.savedFrames; i < len(b.frames); i++ {
			if i > b.savedFrames {
				b.savedFrames, b.savedRows = i, 0
			}
			if frame := b.frames[i]; b.savedRows < frame.Len() {
				b.records = append(b.records, blob.Add(frame.Encode(nil, b.savedRows, frame.Len())...))
				b.savedRows, o.changed = frame.Len(), true
			}
		}
		batches = append(batches, checkpoint.Batch{Token: b.token, Rows: b.rows, Open: open, Records: b.records})
	}
	for _, b := range o.queue {
		switch b.status {
		case unsaved:
			b.status = saving
			list(b, false)
		case ready, sending:
			list(b, false)
		case delivered:
			b.status = confirming
		}
	}
	for _, ob := range o.open {
		if ob != nil && ob.batch != nil {
			list(ob.batch, true)
		}
	}
	changed, o.changed = o.changed, false
	return batches, changed
}

// markSaved follows a checkpoint's commit: its batches may be sent, and its deliveries leave the window.
func (o *outbox) markSaved() {
	for _, b := range o.queue {
		switch b.status {
		case saving:
			b.status = ready
		case confirming:
			b.status = confirmed
		}
	}
	for len(o.queue) > 0 && o.queue[0].status == confirmed {
		o.queue = o.queue[1:]
	}
	o.moved.raise()
}

// restore queues a checkpoint's batches. Those that were open are sealed as they stood.
func (o *outbox) restore(saved []checkpoint.Batch) error {
	var schema *tuple.Schema
	for _, old := range saved {
		b := o.newBatch()
		b.token, b.resent = old.Token, !old.Open
		for record := range o.node.engine.store.ReadAll(old.Records) {
			frame, err := decodeFrame(record, schema)
			if err != nil {
				if err := o.node.reportDamage(err, "some rows of an undelivered batch"); err != nil {
					return err
				}
				continue
			}
			schema = frame.Schema()
			b.frames, b.records = append(b.frames, frame), append(b.records, record.Ref)
			o.account(b, frame.Len(), frame.Footprint())
		}
		b.savedFrames = len(b.frames)
		if b.rows > 0 {
			o.enqueue(len(o.queue), b)
		}
	}
	if len(o.queue) > 0 {
		o.node.log.Info("delivering the batches saved by the last run", "batches", len(o.queue), "rows", o.node.meters.get(meterUndelivered).Load())
	}
	return nil
}

func decodeFrame(record checkpoint.Record, like *tuple.Schema) (*tuple.Frame, error) {
	if record.Err != nil {
		return nil, record.Err
	}
	return tuple.Decode(record.Data, like)
}

// deliveredThrough returns the highest number up to which every batch has been delivered.
func (o *outbox) deliveredThrough() uint64 {
	through := o.opened
	for _, b := range o.queue {
		if b.status < delivered {
			through = min(through, b.number-1)
		}
	}
	for _, ob := range o.open {
		if ob != nil && ob.batch != nil {
			through = min(through, ob.batch.number-1)
		}
	}
	return through
}
