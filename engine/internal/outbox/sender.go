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
		var refusal *topology.Refusal
		err := s.outage.While(r.Life, worthRetrying, func() (err error) {
			stopping := r.Stopping.Err() != nil
			refusal, err = s.attempt(b)
			switch {
			case err == nil:
				s.judge(working)
			case stopping:
				s.judge(down)
			default:
				s.judge(wasDown)
			}
			return err
		})
		if err != nil {
			r.Abort(o.component.Fault(err))
			return
		}
		if refusal != nil {
			o.refuse(b, refusal)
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
	i := slices.IndexFunc(o.queue, func(b *batch) bool { return b.status <= ready })
	if i >= 0 && i < o.window && o.queue[i].status == ready {
		o.queue[i].status = sending
		return o.queue[i]
	}
	if i >= o.window && o.queue[0].status == delivered {
		o.set.run.CheckpointDue.Raise() // Saving the deliveries moves the window on.
	}
	return nil
}

func (o *Outbox) confirm(b *batch) {
	o.set.mu.Lock()
	defer o.set.mu.Unlock()
	b.status = delivered
	o.retire(b)
}

// attempt tries a batch once. A refusal is no error: it says how to go on.
func (s *sender) attempt(b *batch) (*topology.Refusal, error) {
	o := s.outbox
	r := o.set.run
	if err := o.load(b); err != nil || b.rows == 0 {
		return nil, err
	}
	// A process that was frozen may have been replaced, and its batches sent long ago.
	if err := r.UnlessFenced(r.Store.Verify(fenceMaxAge)); err != nil {
		return nil, err
	}
	began := time.Now()
	err := s.deliver(b)
	took := time.Since(began)
	o.component.Meters.Get(meterDeliveryTime).Add(int64(took))
	if refusal, refused := errors.AsType[*topology.Refusal](err); refused {
		return refusal, checkRefusal(refusal, b.rows)
	}
	if err != nil {
		b.resent = true
		o.component.Meters.Get(meterRetries).Add(1)
		return nil, err
	}
	s.lastTook = took
	s.measure(b)
	return nil, nil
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
	err := guard.Call(func() error {
		return s.courier.Deliver(s.outbox.set.run.Life, topology.Batch{Token: b.token, Frames: b.frames, Resent: b.resent})
	})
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
