package outbox

import "github.com/downspout-go/downspout/tuple"

// An Appender is one task's open batch. It is a topology.Outbox. No cut may fall within a call of its methods.
type Appender struct {
	outbox *Outbox
	batch  *batch // nil while there are no rows
}

// Append implements topology.Outbox.
func (a *Appender) Append(frame *tuple.Frame, from, to int) {
	if from == to {
		return
	}
	a.add(frame, from, to)
	set := a.outbox.set
	if !set.run.Budget.Overdrawn() {
		return
	}
	// Package batching seals long before this, but a sink need not use it.
	if int64(a.batch.footprint) > set.run.Budget.Limit()*3/4 {
		a.sealUnderPressure()
	}
	set.makeRoom()
}

func (a *Appender) add(frame *tuple.Frame, from, to int) {
	if a.batch != nil && !a.batch.frames[0].Schema().Equal(frame.Schema()) {
		a.Seal()
	}
	o := a.outbox
	if a.batch == nil {
		o.set.mu.Lock()
		a.batch = o.newBatch()
		o.set.mu.Unlock()
	}
	o.append(a.batch, frame, from, to)
	o.openRows.Add(int64(to - from))
}

// append copies rows into a batch that is not sealed, and counts them.
func (o *Outbox) append(b *batch, frame *tuple.Frame, from, to int) {
	size, grown := b.append(frame, from, to)
	o.set.run.Budget.Take(grown)
	o.set.unsavedBytes.Add(int64(size))
	o.undelivered.Add(int64(to - from))
}

// Compress implements topology.Outbox.
func (a *Appender) Compress() {
	a.outbox.set.mu.Lock()
	defer a.outbox.set.mu.Unlock()
	a.outbox.compressed = true
}

// Open implements topology.Outbox.
func (a *Appender) Open() (rows, bytes int) {
	if a.batch == nil {
		return 0, 0
	}
	return a.batch.rows, a.batch.bytes
}

// Waiting implements topology.Outbox.
func (a *Appender) Waiting() int {
	a.outbox.set.mu.Lock()
	defer a.outbox.set.mu.Unlock()
	return a.outbox.sealed
}

// Seal implements topology.Outbox.
func (a *Appender) Seal() {
	if a.batch == nil {
		return
	}
	o := a.outbox
	o.set.mu.Lock()
	defer o.set.mu.Unlock()
	o.openRows.Add(-int64(a.batch.rows))
	o.enqueue(len(o.queue), a.batch)
	a.batch = nil
}

func (a *Appender) sealUnderPressure() {
	if a.batch != nil {
		a.Seal()
		a.outbox.component.Meters.Get(meterPressure).Add(1)
	}
}

// Readmit makes new batches of rows that the destination has refused before. No cut may fall within the call.
func (o *Outbox) Readmit(rows []tuple.Tuple) {
	a := Appender{outbox: o}
	defer a.Seal()
	for _, row := range rows {
		a.add(row.Frame(), row.Row(), row.Row()+1)
		a.batch.replayed = true
	}
}
