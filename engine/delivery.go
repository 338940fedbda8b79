package engine

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/downspout-go/downspout/internal/outage"
	"github.com/downspout-go/downspout/topology"
)

func (o *outbox) launch() {
	for _, courier := range o.couriers {
		if courier != nil {
			o.node.engine.budget.couriers.Add(1)
			o.node.engine.goroutines.Go(func() { o.serve(courier) })
		}
	}
}

func (o *outbox) serve(courier topology.Courier) {
	n, e := o.node, o.node.engine
	tracker := outage.Track(n.log, "delivery")
	for b := o.next(); b != nil; b = o.next() {
		var refusal *topology.Refusal
		var failing int64
		err := tracker.Retry(e.life, func() error {
			// A process that was frozen may have been replaced, and its batches sent long ago.
			if err := e.unlessFenced(e.store.Verify(fenceMaxAge)); err != nil {
				return err
			}
			began := time.Now()
			err := courier.Deliver(e.life, topology.Batch{Token: b.token, Frames: b.frames, Resent: b.resent})
			took := time.Since(began)
			n.meters.get(meterDeliveryTime).Add(int64(took))
			if err == nil {
				o.measure(b, took)
			}
			if errors.As(err, &refusal) {
				return checkRefusal(refusal, b.rows)
			}
			refusal = nil // An earlier attempt may have left a faulty one.
			if err != nil {
				b.resent = true
				n.meters.get(meterFailing).Add(1 - failing) // Once for the batch, however often it fails.
				failing = 1
				n.meters.get(meterRetries).Add(1)
			}
			return err
		})
		n.meters.get(meterFailing).Add(-failing)
		if err != nil {
			return
		}
		e.ledger.Lock()
		if refusal != nil {
			o.refuse(b, refusal)
		} else {
			b.status = delivered
		}
		o.free(b)
		o.changed = true
		e.active.Store(true)
		e.commitDelivered()
		e.ledger.Unlock()
		e.mayEnd.raise()
	}
}

func (o *outbox) measure(b *batch, took time.Duration) {
	n, observe := o.node, o.node.engine.options.Observe
	n.meters.get(meterDelivered).Add(int64(b.rows))
	n.meters.get(meterBatches).Add(1)
	observe(n.Name, SampleBatchRows, float64(b.rows))
	observe(n.Name, SampleDeliverySeconds, took.Seconds())
	if !b.oldest.IsZero() {
		delay := max(time.Since(b.oldest), 0)
		n.meters.get(meterDelay).Store(int64(delay))
		observe(n.Name, SampleDelaySeconds, delay.Seconds())
	}
}

// next waits for a batch that is saved and inside the window. It returns nil when the run is over.
func (o *outbox) next() *batch {
	e := o.node.engine
	for e.life.Err() == nil {
		moved := o.moved.wait()
		e.ledger.Lock()
		i := slices.IndexFunc(o.queue, func(b *batch) bool { return b.status <= ready })
		if i >= 0 && i < o.window && o.queue[i].status == ready {
			defer e.ledger.Unlock()
			o.queue[i].status = sending
			return o.queue[i]
		}
		if i >= o.window && o.queue[0].status == delivered {
			e.checkpointDue.raise() // Saving the deliveries moves the window on.
		}
		e.ledger.Unlock()
		select {
		case <-moved:
		case <-e.life.Done():
		}
	}
	return nil
}

// checkRefusal keeps a faulty courier from sending a batch round for ever, unnoticed.
func checkRefusal(refusal *topology.Refusal, rows int) error {
	if refusal.Parts != nil && len(refusal.Parts) != rows {
		return fmt.Errorf("the sink gave parts for %d of a batch's %d rows", len(refusal.Parts), rows)
	}
	if refusal.Delivered != nil && len(refusal.Delivered) != rows {
		return fmt.Errorf("the sink gave the fate of %d of a batch's %d rows", len(refusal.Delivered), rows)
	}
	if len(refusal.Rejected) == 0 && !slices.Contains(refusal.Delivered, true) && (refusal.Parts == nil || slices.Min(refusal.Parts) == slices.Max(refusal.Parts)) {
		return errors.New("the sink refused a batch without changing it")
	}
	return nil
}

// refuse replaces a batch by its parts and dead letters. One checkpoint saves the whole change.
func (o *outbox) refuse(b *batch, refusal *topology.Refusal) {
	parts := map[int]*batch{}
	index, delivered := 0, o.node.meters.get(meterDelivered)
	for _, frame := range b.frames {
		for row := range frame.Len() {
			number := 0
			if refusal.Parts != nil {
				number = refusal.Parts[index]
			}
			if reason := refusal.Rejected[index]; reason != nil {
				letter := newLetter(o.node, fromOutbox, frame.Tuple(row), reason)
				letter.again = b.replayed
				o.node.engine.post(letter)
			} else if refusal.Delivered != nil && refusal.Delivered[index] {
				delivered.Add(1)
			} else {
				if parts[number] == nil {
					parts[number] = o.newPart(b, refusal)
				}
				o.append(parts[number], frame, row, row+1)
			}
			index++
		}
	}
	var replacements []*batch
	for _, number := range slices.Sorted(maps.Keys(parts)) {
		replacements = append(replacements, parts[number])
	}
	at := slices.Index(o.queue, b)
	o.queue = slices.Delete(o.queue, at, at+1)
	o.enqueue(at, replacements...)
}

// newPart returns an empty part of a refused batch. Only a split gives new tokens.
func (o *outbox) newPart(b *batch, refusal *topology.Refusal) *batch {
	part := &batch{number: b.number, oldest: b.oldest, replayed: b.replayed}
	if refusal.Parts != nil {
		part.token = o.newToken()
	} else {
		part.token, part.resent = b.token, b.resent || refusal.Delivered != nil
	}
	return part
}
