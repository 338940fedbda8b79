package outbox

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/downspout-go/downspout/engine/internal/run"
	"github.com/downspout-go/downspout/internal/guard"
	"github.com/downspout-go/downspout/internal/health"
	"github.com/downspout-go/downspout/internal/outage"
	"github.com/downspout-go/downspout/topology"
)

const (
	meterDelivered    = "rows_delivered_total"
	meterBatches      = "batches_delivered_total"
	meterDeliveryTime = "delivery_nanoseconds_total"
	meterRetries      = "delivery_retries_total"
	meterFailing      = "failing_deliveries"
	meterLastRows     = "last_batch_rows"
	meterDelay        = "last_delay_nanoseconds"
)

const (
	// fenceMaxAge is how long ago a worker may last have seen that it was not replaced, and still deliver.
	fenceMaxAge = 2 * time.Second
	// A destination counts as down once it has been silent for overdueAfter, and for overdueFactor times as long as
	// its last delivery took. The attempt goes on.
	overdueAfter  = 5 * time.Second
	overdueFactor = 4
)

// A sender hands an outbox's batches to one courier.
type sender struct {
	outbox   *Outbox
	courier  topology.Courier
	outage   *outage.Tracker
	silence  *health.Reporter
	lastTook time.Duration
	verdict  verdict // guarded by the set's mu
}

func newSender(o *Outbox, courier topology.Courier) *sender {
	log := o.component.Log
	return &sender{outbox: o, courier: courier, outage: outage.Track(log, "delivery"), silence: health.For(log, "delivery")}
}

func (s *sender) serve() {
	o := s.outbox
	r := o.set.run
	// A panic comes again for the same batch. It is retried only where ending the run would lose messages.
	worthRetrying := func(err error) bool { return r.MustStayUp || !errors.Is(err, guard.ErrPanic) }
	s.outage.HurryOn(r.Stopping.Done())
	for b := s.next(); b != nil; b = s.next() {
		var last attempt
		err := s.outage.While(r.Life, worthRetrying, func() (err error) {
			last, err = s.try(b)
			if err == nil {
				s.judge(working)
			} else {
				s.judge(last.verdict())
			}
			return err
		})
		if err != nil {
			r.Abort(o.component.Fault(err))
			return
		}
		if last.refusal != nil {
			o.refuse(b, last)
		} else {
			o.confirm(b)
		}
		r.Active.Store(true)
		o.set.OnDelivered()
		r.MayEnd.Raise()
	}
}

// next waits for a batch that is saved and inside the window. It returns nil when the run is over.
func (s *sender) next() (next *batch) {
	o := s.outbox
	_ = o.moved.Await(o.set.run.Life, func() bool {
		next = o.take()
		return next != nil
	})
	return next
}

func (o *Outbox) take() *batch {
	o.set.mu.Lock()
	defer o.set.mu.Unlock()
	if o.sealed+o.aside == 0 {
		return nil
	}
	sent := slices.IndexFunc(o.queue, func(b *batch) bool { return b.status <= ready })
	if sent < 0 {
		sent = len(o.queue)
	}
	if sent >= o.window {
		if o.queue[0].status == delivered {
			o.set.run.CheckpointDue.Raise() // Saving the deliveries moves the window on.
		}
		return nil
	}
	b := o.takeAside(sent)
	if b == nil && sent < len(o.queue) && o.queue[sent].status == ready && !o.catchingUp() {
		b = o.queue[sent]
	}
	if b != nil {
		b.status = sending
	}
	return b
}

func (o *Outbox) confirm(b *batch) {
	o.set.mu.Lock()
	defer o.set.mu.Unlock()
	o.retire(b)
	if b.waitsFor != "" {
		o.resume(b.waitsFor)
	}
}

// An attempt is what came of handing a batch to the courier once.
type attempt struct {
	refusal  *topology.Refusal
	took     time.Duration
	stopping bool // the run was stopping when it began
}

// verdict returns what is known of a destination at which the attempt has failed.
func (a attempt) verdict() verdict {
	if a.stopping {
		return down
	}
	return wasDown
}

// try sends a batch once. A refusal is no error: it says how to go on.
func (s *sender) try(b *batch) (attempt, error) {
	o := s.outbox
	r := o.set.run
	a := attempt{stopping: r.Stopping.Err() != nil}
	if err := o.load(b); err != nil || b.rows == 0 {
		return a, err
	}
	// A process that was frozen may have been replaced, and its batches sent long ago.
	if err := r.UnlessFenced(r.Store.Verify(fenceMaxAge)); err != nil {
		return a, err
	}
	began := time.Now()
	err := s.deliver(b)
	a.took = time.Since(began)
	o.component.Meters.Get(meterDeliveryTime).Add(int64(a.took))
	if errors.As(err, &a.refusal) {
		return a, checkRefusal(a.refusal, b)
	}
	if err != nil {
		b.resent = true
		o.component.Meters.Get(meterRetries).Add(1)
		return a, err
	}
	s.lastTook = a.took
	s.measure(b)
	return a, nil
}

// deliver calls the courier, and reports a destination that has frozen without waiting for the courier to give up.
func (s *sender) deliver(b *batch) error {
	patience := max(overdueAfter, overdueFactor*s.lastTook)
	reported := make(chan struct{})
	overdue := time.AfterFunc(patience, func() {
		defer close(reported)
		s.silence.Set(health.Waiting, fmt.Sprintf("the destination has not answered for over %v", patience.Round(time.Second)))
		s.judge(down)
	})
	o := s.outbox
	o.set.mu.Lock()
	handed := topology.Batch{Token: b.token, Frames: b.frames, Resent: b.resent, Stalled: o.avoided(b)}
	o.set.mu.Unlock()
	err := guard.Call(func() error { return s.courier.Deliver(o.set.run.Life, handed) })
	if !overdue.Stop() {
		<-reported
		s.silence.Clear()
	}
	return err
}

func (s *sender) measure(b *batch) {
	component := s.outbox.component
	observe := s.outbox.set.run.Observe
	component.Meters.Get(meterDelivered).Add(int64(b.rows))
	component.Meters.Get(meterBatches).Add(1)
	component.Meters.Get(meterLastRows).Store(int64(b.rows))
	observe(component.Name, run.SampleBatchRows, float64(b.rows))
	observe(component.Name, run.SampleDeliverySeconds, s.lastTook.Seconds())
	if !b.oldest.IsZero() {
		delay := max(time.Since(b.oldest), 0)
		component.Meters.Get(meterDelay).Store(int64(delay))
		observe(component.Name, run.SampleDelaySeconds, delay.Seconds())
	}
}
