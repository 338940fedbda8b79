package kafka

import (
	"cmp"
	"context"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/downspout-go/downspout/internal/outage"
	"github.com/downspout-go/downspout/topology"
)

// A reader emits what the current term's fetchers bring.
type reader struct {
	*source
	member       *member // nil in a dry run, and with shared state
	surveyPeriod time.Duration
	lag, done    *atomic.Int64

	ctx          context.Context // of the work in the background
	cancel       context.CancelFunc
	stopWatching context.CancelFunc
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
	reply   *fetch
	chunks  []chunk // what is left of reply
	decoder decoder
	writer  rowWriter
}

type plannedTerm struct {
	term *term
	err  error
}

func newReader(src *source, options *Spout) *reader {
	r := &reader{
		source: src, surveyPeriod: cmp.Or(options.surveyPeriod, 10*time.Second), stopWatching: func() {},
		lag: src.task.Meter("lag_messages"), done: new(atomic.Int64), outage: outage.Track(src.task.Log, "reading from Kafka"),
		positions: map[string]topology.Position{}, goals: map[string]int64{}, writer: newRowWriter(options.Headers),
	}
	r.begun = make(chan struct{})
	r.markBegun = sync.OnceFunc(func() { close(r.begun) })
	maps.Copy(r.positions, src.task.Positions)
	r.ctx, r.cancel = context.WithCancel(context.Background())
	if src.task.Drain {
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
			if r.emit(out) {
				return nil
			}
		case r.drained():
			return topology.ErrDrained
		default:
			select {
			case reply := <-r.term.fetched:
				r.receive(reply)
			case <-r.term.ctx.Done():
			case <-ctx.Done():
				return ctx.Err()
			}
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

// replan works in the background, since joining a group can outlast the context of a call to Next.
func (r *reader) replan(cause error) {
	for p := range r.term.resumptions {
		r.setCaughtUp(p, false)
	}
	planned := make(chan plannedTerm, 1)
	r.planned, r.reply, r.chunks = planned, nil, nil
	r.workers.Go(func() {
		t, err := r.nextTerm(cause)
		r.markBegun()
		planned <- plannedTerm{t, err}
	})
}

// begin takes up a planned term.
func (r *reader) begin(t *term, out topology.SpoutOutput) {
	r.announce(t)
	if r.handOver(t); r.task.Shared {
		r.keepOwn(t, out)
	}
	remaining := int64(0)
	for p, resumption := range t.resumptions {
		p.stamp, p.goal = resumption.Note, noGoal
		p.position.Store(resumption.Offset)
		p.seenEnd.Store(p.end)
		if r.positions[p.name] != resumption.Position {
			r.setPosition(p, resumption.Offset, out)
		}
		if r.task.Drain {
			if goal, set := r.goals[p.name]; !set || goal > p.end {
				r.goals[p.name] = p.stable
			}
			p.goal = r.goals[p.name]
			remaining += max(p.goal-resumption.Offset, 0)
		}
		r.settle(t, p, p.end)
	}
	if r.task.Drain {
		r.task.Meter(topology.ProgressGoal).Store(r.done.Load() + remaining)
	}
	r.term, r.planned, r.resumed = t, nil, r.resumed || !t.standby()
	r.launch(t)
	r.meterLag(t)
	r.prove()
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

// prove takes the start, or an outage, to be over once every leader has answered a fetch.
func (r *reader) prove() {
	if r.term.unproven == 0 {
		if r.proven = r.proven || r.term.fault == nil || len(r.term.resumptions) > 0; r.term.fault == nil {
			r.outage.Worked()
		}
	}
}

func (r *reader) receive(reply *fetch) {
	if reply.first {
		r.term.unproven--
		r.prove()
	}
	for _, c := range reply.chunks {
		c.seenEnd.Store(c.highWater)
		r.setCaughtUp(c.partition, false)
	}
	r.reply = reply
	r.turnTo(reply.chunks)
}

// turnTo opens the first of the reply's remaining chunks, or else hands its buffer back.
func (r *reader) turnTo(chunks []chunk) {
	if r.chunks = chunks; len(chunks) > 0 {
		r.decoder.open(&chunks[0])
		return
	}
	r.reply.home <- r.reply
	r.meterLag(r.term)
}

// emit fills one frame from the open chunk, and reports whether the position moved.
func (r *reader) emit(out topology.SpoutOutput) bool {
	c := r.chunks[0] // A copy: the fetcher reuses the reply as soon as it is handed back.
	from := c.position.Load()
	next := from
	if from < c.next {
		out.Partition(c.name)
		next = r.writer.write(&r.decoder, c.partition, out)
		r.setPosition(c.partition, next, out)
		r.done.Add(next - from)
	}
	if next >= c.next {
		r.settle(r.term, c.partition, c.highWater)
		r.turnTo(r.chunks[1:])
	}
	return from < c.next
}

func (r *reader) setPosition(p *partition, offset int64, out topology.SpoutOutput) {
	p.position.Store(offset)
	r.positions[p.name] = topology.Position{Offset: offset, Note: p.stamp}
	out.SetPosition(p.name, r.positions[p.name])
}

// settle tells the engine whether a partition has caught up, once all that was fetched of it has been emitted.
func (r *reader) settle(t *term, p *partition, end int64) {
	position := p.position.Load()
	if r.setCaughtUp(p, position >= end); position >= p.goal && position < end {
		t.unpaced.Store(true)
	}
}

func (r *reader) setCaughtUp(p *partition, caughtUp bool) {
	switch {
	case p.caughtUp == caughtUp:
	case caughtUp:
		r.task.SetLag(p.name, topology.CaughtUp)
	default:
		r.task.SetLag(p.name, topology.Behind)
	}
	p.caughtUp = caughtUp
}

func (r *reader) drained() bool {
	if !r.task.Drain || r.term.standby() || r.term.fault != nil {
		return false
	}
	for _, p := range r.term.partitions {
		if p.position.Load() < p.goal {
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
