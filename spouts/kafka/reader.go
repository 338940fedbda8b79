package kafka

import (
	"cmp"
	"context"
	"io"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/downspout-go/downspout/internal/outage"
	"github.com/downspout-go/downspout/topology"
)

// A reader emits what the current term's fetcher brings.
type reader struct {
	*source
	member       *member // nil in a dry run, and with shared state
	surveyPeriod time.Duration
	done         *atomic.Int64

	ctx          context.Context // of the work in the background
	cancel       context.CancelFunc
	stopWatching func() // waits until the watcher has stopped
	workers      sync.WaitGroup
	// offsetsMu is held from reading the group's offsets to writing them.
	offsetsMu sync.Mutex
	counts    map[string]int // of the latest plan; guarded by offsetsMu
	// begun is closed when the first term has been planned, or never will be.
	begun     chan struct{}
	markBegun func()

	// These belong to Next, and between terms to the goroutine that plans the next one.
	positions map[string]topology.Position
	outage    *outage.Tracker
	joined    bool // the member has had a lease
	resumed   bool // some term has taken up the positions
	proven    bool // the options have been seen to work, so a mistake is now waited out

	planned chan plannedTerm // set between terms
	term    *term
	goals   map[string]int64
	chunks  []chunk // what is left of the last poll
	// surveyed is the watcher's survey that the engine was last told of.
	surveyed *map[string]*partition
	writer   rowWriter
}

type plannedTerm struct {
	term *term
	err  error
}

func newReader(src *source, options *Spout) *reader {
	r := &reader{
		source: src, surveyPeriod: cmp.Or(options.surveyPeriod, 10*time.Second), stopWatching: func() {},
		done: new(atomic.Int64), outage: outage.Track(src.task.Log, "reading from Kafka"),
		positions: map[string]topology.Position{}, goals: map[string]int64{}, writer: newRowWriter(options.Headers),
	}
	r.begun = make(chan struct{})
	r.markBegun = sync.OnceFunc(func() { close(r.begun) })
	maps.Copy(r.positions, src.task.Positions)
	r.ctx, r.cancel = context.WithCancel(context.Background())
	if src.finite() {
		r.done = src.task.Meter(topology.ProgressDone)
	}
	if !src.task.DryRun && !src.task.Shared {
		r.member = newMember(r.ctx, src, options.SessionTimeout)
	}
	// Nothing is asked of the cluster until the first call of Next finds that this empty term has ended.
	r.term = &term{survey: new(survey)}
	r.term.ctx, r.term.end = context.WithCancelCause(r.ctx)
	r.term.end(errReplan)
	return r
}

// Next implements topology.Reader.
func (r *reader) Next(ctx context.Context, out topology.SpoutOutput) error {
	for r.planned == nil {
		switch cause := r.term.cause(); {
		case cause != nil:
			r.replan(cause)
		case len(r.chunks) > 0:
			r.emit(out)
			return nil
		case r.finished() && r.end >= 0:
			return io.EOF
		case r.finished():
			return topology.ErrDrained
		case ctx.Err() != nil:
			return ctx.Err()
		default:
			r.poll(ctx)
		}
	}
	select {
	case planned := <-r.planned:
		if planned.err == nil {
			r.begin(planned.term, out)
		}
		return planned.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// poll waits a while for chunks, and tells the engine what the watcher has found meanwhile.
func (r *reader) poll(ctx context.Context) {
	t := r.term
	if latest := t.latest.Load(); latest != r.surveyed {
		r.surveyed = latest
		for p := range t.resumptions {
			r.settle(t, p)
		}
	}
	if t.fetcher == nil {
		select {
		case <-t.ctx.Done():
		case <-ctx.Done():
		case <-time.After(idleWait): // Only a look at the clock ends a lease.
		}
		return
	}
	r.chunks = t.fetcher.poll(ctx)
	for _, c := range r.chunks {
		r.setLag(c.partition, topology.Behind)
	}
}

// replan works in the background, since joining a group can outlast the context of a call to Next.
func (r *reader) replan(cause error) {
	for p := range r.term.resumptions {
		if p.lag == topology.CaughtUp {
			r.setLag(p, topology.Behind)
		}
	}
	planned := make(chan plannedTerm, 1)
	r.planned = planned
	r.chunks = nil
	r.workers.Go(func() {
		r.stopWatching()
		t, err := r.nextTerm(cause)
		r.markBegun()
		planned <- plannedTerm{t, err}
	})
}

// begin takes up a planned term.
func (r *reader) begin(t *term, out topology.SpoutOutput) {
	r.announce(t)
	r.handOver(t)
	if r.task.Shared {
		r.keepOwn(t, out)
	}
	remaining := int64(0)
	for p, resumption := range t.resumptions {
		p.stamp = resumption.stamp
		p.readEpoch = resumption.epoch
		p.goal = r.goal(p)
		p.offset.Store(resumption.offset)
		p.seenEnd.Store(p.end)
		if r.positions[p.name] != resumption.saved() {
			r.setPosition(p, resumption.offset, out)
		}
		if r.finite() {
			remaining += max(p.goal-resumption.offset, 0)
		}
		r.settle(t, p)
	}
	if r.finite() {
		r.task.Meter(topology.ProgressGoal).Store(r.done.Load() + remaining)
	}
	r.term = t
	r.planned = nil
	r.resumed = r.resumed || !t.standby()
	r.proven = r.proven || t.fault == nil || len(t.resumptions) > 0
	r.meterLag(t)
	r.launch(t)
}

// finite reports whether the reading has an end.
func (s *source) finite() bool { return s.task.Drain || s.end >= 0 }

// goal returns the offset at which the reading of a partition ends. It stays the same from term to term.
func (r *reader) goal(p *partition) int64 {
	if !r.finite() {
		return noGoal
	}
	if goal, set := r.goals[p.name]; !set || goal > p.end {
		r.goals[p.name] = p.stable
		if r.end >= 0 {
			r.goals[p.name] = p.last
		}
	}
	return r.goals[p.name]
}

// handOver tells the engine which partitions are the new term's.
func (r *reader) handOver(t *term) {
	ours := map[string]bool{}
	if !t.standby() {
		for _, p := range t.partitions {
			ours[p.name] = true
			r.task.SetLag(p.name, topology.Behind)
		}
	}
	for _, p := range r.term.partitions {
		if !ours[p.name] {
			r.task.SetLag(p.name, topology.Ended)
		}
	}
}

// emit fills one frame from the first chunk.
func (r *reader) emit(out topology.SpoutOutput) {
	c := &r.chunks[0]
	out.Partition(c.name)
	next := c.next
	if c.refusal != nil {
		out.Reject(c.refused, c.offset.Load(), c.refusal)
	}
	if len(c.records) > 0 {
		taken := c.records[:r.writer.write(c.records, c.partition, out)]
		c.records = c.records[len(taken):]
		c.readEpoch = taken[len(taken)-1].LeaderEpoch
		if len(c.records) > 0 {
			next = taken[len(taken)-1].Offset + 1
		}
		for _, record := range taken {
			record.Recycle()
		}
	}
	if from := c.offset.Load(); next > from {
		r.done.Add(next - from)
		r.setPosition(c.partition, next, out)
	}
	if len(c.records) == 0 {
		r.settle(r.term, c.partition)
		r.chunks = r.chunks[1:]
	}
	if len(r.chunks) == 0 {
		r.meterLag(r.term)
	}
}

func (r *reader) setPosition(p *partition, offset int64, out topology.SpoutOutput) {
	p.offset.Store(offset)
	r.positions[p.name] = position{offset: offset, epoch: p.readEpoch, stamp: p.stamp}.saved()
	out.SetPosition(p.name, r.positions[p.name])
}

// settle tells the engine whether a partition has caught up, once all that was fetched of it has been emitted.
func (r *reader) settle(t *term, p *partition) {
	switch offset := p.offset.Load(); {
	case offset >= p.goal && r.end >= 0:
		r.setLag(p, topology.Ended)
	case offset >= p.seenEnd.Load() && t.current(p) != nil:
		r.setLag(p, topology.CaughtUp)
	default:
		r.setLag(p, topology.Behind)
		t.unpaced = t.unpaced || offset >= p.goal
	}
}

func (r *reader) setLag(p *partition, lag topology.Lag) {
	if p.lag != lag {
		p.lag = lag
		r.task.SetLag(p.name, lag)
	}
}

// finished reports whether every partition has reached its goal.
func (r *reader) finished() bool {
	if !r.finite() || r.term.standby() || r.term.fault != nil {
		return false
	}
	for _, p := range r.term.partitions {
		if p.offset.Load() < p.goal {
			return false
		}
	}
	return true
}

// Close leaves the group.
func (r *reader) Close() error {
	r.cancel()
	r.workers.Wait()
	if r.member != nil {
		r.member.leave()
	}
	r.client.Close()
	return nil
}
