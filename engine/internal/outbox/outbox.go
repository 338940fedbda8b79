package outbox

import (
	"fmt"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/downspout-go/downspout/engine/internal/run"
	"github.com/downspout-go/downspout/internal/checkpoint"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

const (
	meterUndelivered = "undelivered_rows"
	meterOpenRows    = "open_batch_rows"
	meterBacklog     = "backlog_bytes"
	meterPressure    = "batches_sealed_by_pressure_total"
)

// A Rejection is a row that the destination refused.
type Rejection struct {
	Row    tuple.Tuple
	Reason error
	// Again says that the row had been refused before, and was replayed.
	Again bool
}

// An Outbox is one component's batches. Its tasks each fill one, and share the queue of sealed ones.
type Outbox struct {
	set       *Set
	component *run.Component
	reject    func(Rejection)
	appenders map[int]*Appender // by task
	senders   map[int]*sender
	window    int
	// compressed says that its batches are saved compressed even in a local state.
	compressed bool

	opened  uint64             // batches so far; numbers them
	tokens  uint64             // tokens so far
	queue   []*batch           // sealed, in the order of sending
	sidings map[string]*siding // by destination
	aside   int                // batches in the sidings
	changed bool
	moved   run.Broadcast

	sealed      int // batches in the queue that are not delivered
	sealedBytes int64
	failing     int // senders whose last attempt failed, or is overdue
	downSince   time.Time
	// behind is set from the start of an outage until the batches that piled up in it have been delivered.
	behind bool

	undelivered, openRows, backlog *atomic.Int64
}

// Add returns a new outbox. It passes the rows that the destination refuses to reject, which must not block.
func (s *Set) Add(component *run.Component, reject func(Rejection)) *Outbox {
	o := &Outbox{
		set: s, component: component, reject: reject, appenders: map[int]*Appender{}, senders: map[int]*sender{},
		sidings: map[string]*siding{}, openRows: component.Meters.Get(meterOpenRows),
		undelivered: component.Meters.Get(meterUndelivered), backlog: component.Meters.Get(meterBacklog),
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.all = append(s.all, o)
	return o
}

// Join gives a task its way in, and has courier deliver. At most window batches are sent, by all workers together,
// counted from the oldest whose delivery is not yet saved. Zero is no limit.
func (o *Outbox) Join(task int, courier topology.Courier, window int) *Appender {
	o.window = math.MaxInt
	if window > 0 {
		o.window = max(1, window/o.set.run.Workers)
	}
	o.senders[task] = newSender(o, courier)
	o.appenders[task] = &Appender{outbox: o}
	return o.appenders[task]
}

// Name returns the component's name.
func (o *Outbox) Name() string { return o.component.Name }

// The methods from here to addTo are called with the set's mu held.

func (o *Outbox) newToken() string {
	o.tokens++
	return fmt.Sprintf("%s-%s-%d", o.set.run.ID, o.component.Name, o.tokens)
}

func (o *Outbox) newBatch() *batch {
	o.opened++
	return &batch{token: o.newToken(), number: o.opened}
}

func (o *Outbox) enqueue(at int, batches ...*batch) {
	o.queue = slices.Insert(o.queue, at, batches...)
	for _, b := range batches {
		o.count(b, 1)
	}
	o.askForCheckpoint()
}

func (o *Outbox) askForCheckpoint() {
	o.changed = true
	o.set.run.CheckpointDue.Raise()
}

// count adds a sealed batch to the totals, or with a sign of -1 takes it out.
func (o *Outbox) count(b *batch, sign int) {
	o.sealed += sign
	o.sealedBytes += int64(sign * b.footprint)
	o.backlog.Add(int64(sign * b.bytes))
}

// retire frees a batch whose rows were delivered, or have passed to its parts. It keeps its place in the window
// until that is saved.
func (o *Outbox) retire(b *batch) {
	b.status = delivered
	o.unload(b, true)
	o.count(b, -1)
	o.undelivered.Add(-int64(b.rows))
	o.changed = true
	if o.failing == 0 && !o.backedUp() {
		o.behind = false
	}
	o.set.run.Budget.Room.Raise()
}

// addTo lists the batches that are not delivered, and records the rows that no checkpoint has.
func (o *Outbox) addTo(draft *checkpoint.Draft) {
	saved := draft.Component(o.component.Name)
	blob := draft.NewBlob()
	blob.Compressed = blob.Compressed || o.compressed
	durable := o.set.run.Durable
	for _, b := range o.pending() {
		switch b.status {
		case unsaved:
			b.status = saving
			if durable {
				o.recordSealed(b, blob)
			}
			saved.Batches = append(saved.Batches, b.saved(false))
		case ready, sending:
			saved.Batches = append(saved.Batches, b.saved(false))
		case delivered:
			b.status = confirming
		}
	}
	for _, a := range o.appenders {
		if a.batch != nil && durable {
			draft.ChangedIf(a.batch.record(blob))
			saved.Batches = append(saved.Batches, a.batch.saved(true))
		}
	}
	draft.ChangedIf(o.changed)
	o.changed = false
}

func (o *Outbox) recordSealed(b *batch, blob *checkpoint.Blob) {
	// A batch that will wait on disk is listed in every manifest until then, so it should be in few pieces.
	if o.behind && !b.recorded && len(b.records) > 2*len(b.frames) {
		b.forgetRecords()
	}
	b.record(blob)
	b.recorded = true
}

// markSaved follows a checkpoint: its batches may be sent, and its deliveries leave the window.
func (o *Outbox) markSaved() {
	for _, b := range o.pending() {
		switch b.status {
		case saving:
			b.status = ready
			if b.waitsFor != "" && b.recorded {
				o.unload(b, true)
			}
		case confirming:
			b.status = confirmed
		}
	}
	for len(o.queue) > 0 && o.queue[0].status == confirmed {
		o.queue = o.queue[1:]
	}
	if o.behind {
		o.unloadReady()
	}
	o.moved.Raise()
}

// CountRestored shows the rows of a component's saved batches as undelivered, from the moment that the checkpoint is
// loaded. A start can wait long for a server before the outbox exists.
func CountRestored(component *run.Component) {
	rows := 0
	for _, batch := range component.Restored.Batches {
		rows += batch.Rows
	}
	if rows > 0 {
		component.Meters.Get(meterUndelivered).Store(int64(rows))
	}
}

// Restore queues the batches of the last checkpoint, and leaves their rows on disk. Those that were open are
// sealed as they stood.
func (o *Outbox) Restore() {
	o.set.mu.Lock()
	defer o.set.mu.Unlock()
	for _, old := range o.component.Restored.Batches {
		b := o.newBatch()
		b.token = old.Token
		b.resent = !old.Open
		b.rows = old.Rows
		b.records = old.Records
		b.recorded = true
		for _, record := range old.Records {
			b.bytes += record.Size
		}
		b.footprint = b.bytes
		b.waitsFor = old.WaitsFor
		if b.waitsFor != "" {
			o.setAside(false, b)
		} else {
			o.enqueue(len(o.queue), b)
		}
	}
	o.behind = o.backedUp()
	if batches := o.sealed + o.aside; batches > 0 {
		o.askForCheckpoint()
		o.component.Log.Info("delivering the batches saved by the last run", "batches", batches, "rows", o.undelivered.Load())
	}
}

// Opened returns the number of the newest batch.
func (o *Outbox) Opened() uint64 {
	o.set.mu.Lock()
	defer o.set.mu.Unlock()
	return o.opened
}

// DeliveredThrough returns the highest number up to which every batch has been delivered.
func (o *Outbox) DeliveredThrough() uint64 {
	o.set.mu.Lock()
	defer o.set.mu.Unlock()
	through := o.opened
	for _, b := range o.pending() {
		if b.status < delivered {
			through = min(through, b.number-1)
		}
	}
	for _, a := range o.appenders {
		if a.batch != nil {
			through = min(through, a.batch.number-1)
		}
	}
	return through
}
