package outbox

import (
	"maps"
	"slices"
	"time"

	"github.com/downspout-go/downspout/internal/outage"
	"github.com/downspout-go/downspout/topology"
)

// A siding holds the batches for one destination of a sink, such as a shard, from its first failure until it has
// caught up. The batches for the sink's other destinations go past them.
//
// Nothing newer is sent to that destination meanwhile, so it cannot forget a token, and the batches in a siding
// need no place in the window. The set's mu guards a siding.
type siding struct {
	batches []*batch
	outage  *outage.Tracker
	// busy is set while the oldest batch is out in the queue, or the next attempt is not yet due.
	busy bool

	verdict   verdict
	downSince time.Time
}

// The methods in this file are called with the set's mu held.

// siding returns a destination's siding, which it has from then on.
func (o *Outbox) siding(destination string) *siding {
	if o.sidings[destination] == nil {
		tracker := outage.Track(o.component.Log, "delivery to "+destination)
		tracker.HurryOn(o.set.run.Stopping.Done())
		o.sidings[destination] = &siding{outage: tracker}
	}
	return o.sidings[destination]
}

// setAside puts batches into their destination's siding, before or behind those that are there.
func (o *Outbox) setAside(first bool, batches ...*batch) {
	if len(batches) == 0 {
		return
	}
	s := o.siding(batches[0].waitsFor)
	at := len(s.batches)
	if first {
		at = 0
	}
	s.batches = slices.Insert(s.batches, at, batches...)
	for _, b := range batches {
		o.aside++
		o.backlog.Add(int64(b.bytes))
	}
}

// takeAside moves the oldest batch of a siding that is due to a place in the queue. It returns nil if none is due.
func (o *Outbox) takeAside(at int) *batch {
	for _, s := range o.sidings {
		if s.busy || len(s.batches) == 0 || s.batches[0].status != ready {
			continue
		}
		b := s.batches[0]
		s.batches = s.batches[1:]
		s.busy = true
		o.aside--
		o.backlog.Add(-int64(b.bytes))
		o.queue = slices.Insert(o.queue, at, b)
		o.count(b, 1)
		return b
	}
	return nil
}

// catchingUp reports whether a siding's destination works again. The queue then waits for the siding to empty, since
// each of its batches would add one more.
func (o *Outbox) catchingUp() bool { return len(o.sidings) > o.failingSidings() }

// putBack undoes takeAside, for a batch whose destination has failed again.
func (o *Outbox) putBack(b *batch) {
	at := slices.Index(o.queue, b)
	o.queue = slices.Delete(o.queue, at, at+1)
	o.count(b, -1)
	b.status = ready
	b.resent = true
	if b.recorded {
		o.unload(b, true)
	}
	o.setAside(true, b)
	o.set.run.Budget.Room.Raise()
}

// avoided returns the destinations that must not be sent their share of a batch.
func (o *Outbox) avoided(b *batch) []string {
	return slices.DeleteFunc(slices.Collect(maps.Keys(o.sidings)), func(name string) bool { return name == b.waitsFor })
}

// resume follows an answer from a siding's destination. The siding goes when it has nothing left.
func (o *Outbox) resume(destination string) {
	s := o.sidings[destination]
	s.outage.Worked()
	s.verdict = working
	s.busy = false
	if len(s.batches) == 0 {
		delete(o.sidings, destination)
	}
	o.showFailing()
	o.moved.Raise()
}

// rest keeps a siding busy until the next attempt is due. An attempt holds up the other destinations, so they are
// given at least as long as the failed one took.
func (o *Outbox) rest(stall topology.Stall, failed attempt) {
	r := o.set.run
	s := o.siding(stall.Destination)
	if s.verdict == working {
		s.downSince = time.Now()
	}
	s.verdict = failed.verdict()
	s.busy = true
	o.showFailing()
	o.component.Meters.Get(meterRetries).Add(1)
	r.Goroutines.Go(func() {
		until := time.Now().Add(failed.took)
		_ = s.outage.Failed(r.Life, stall.Err) // It fails only when the run is over.
		_ = outage.Sleep(r.Stopping, time.Until(until))
		o.set.mu.Lock()
		defer o.set.mu.Unlock()
		s.busy = false
		o.moved.Raise()
	})
}

// pending returns the sealed batches of the queue and then those of the sidings.
func (o *Outbox) pending() []*batch {
	all := slices.Clip(o.queue)
	for _, s := range o.sidings {
		all = append(all, s.batches...)
	}
	return all
}
