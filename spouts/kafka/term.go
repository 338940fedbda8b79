package kafka

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/downspout-go/downspout/internal/kafkaclient"
	"github.com/downspout-go/downspout/internal/outage"
)

// errReplan ends a term for a reason that is no fault: a rebalance, or a change in the topics.
var errReplan = errors.New("the group or the topics changed")

// A term is a stretch of reading under one lease, with one layout of partitions and leaders. Whatever
// upsets it ends it: what was fetched ahead is dropped, and the next term is planned from scratch.
type term struct {
	*survey
	lease       *lease // nil without a member
	resumptions map[*partition]resumption

	ctx     context.Context
	end     context.CancelCauseFunc
	fetched chan *fetch
	// unproven counts the leaders that have not yet answered a fetch.
	unproven int
	// unpaced is set once a drain has stopped short in some partition: the others would wait for its event time for ever.
	unpaced atomic.Bool
}

func (t *term) standby() bool { return t.lease != nil && t.lease.Rival != nil }

// cause returns why the term has ended, or nil.
func (t *term) cause() error {
	if t.lease != nil && !t.lease.valid() {
		t.end(context.Cause(t.lease.ctx))
	}
	return context.Cause(t.ctx)
}

// nextTerm tries until it has planned a term, after the previous one ended with cause. It gives up only
// on a mistake that the run starts with.
func (r *reader) nextTerm(cause error) (*term, error) {
	for {
		if errors.Is(cause, errFenced) || !r.proven && kafkaclient.IsMistake(cause) {
			return nil, cause
		}
		if !errors.Is(cause, errReplan) && !kafkaclient.Outdated(cause) {
			if err := r.outage.Failed(r.ctx, cause); err != nil {
				return nil, err
			}
		}
		var t *term
		if t, cause = r.plan(r.ctx); cause != nil {
			continue
		}
		if t.fault != nil { // The partitions that it spares are read meanwhile.
			return t, r.outage.Failed(r.ctx, t.fault)
		}
		return t, nil
	}
}

func (r *reader) plan(ctx context.Context) (*term, error) {
	found, err := r.describeOwn(ctx)
	if err != nil {
		return nil, err
	}
	if !r.proven && kafkaclient.IsMistake(found.fault) {
		return nil, found.fault
	}
	if err := r.awaitOthers(ctx); err != nil {
		return nil, err
	}
	t := &term{survey: found}
	if r.member != nil {
		if t.lease, err = r.member.acquire(ctx, found.counts); err != nil {
			return nil, err
		}
		r.joined = true
	}
	if t.standby() {
		r.measure(ctx, found, latest)
		return t, nil
	}

	r.offsetsMu.Lock()
	defer r.offsetsMu.Unlock()
	r.counts = found.counts
	past := history{positions: r.positions, restored: !r.resumed}
	if !r.task.DryRun || past.restored { // A dry run has committed no stamps, so it asks only once.
		if past.offsets, err = r.ownOffsets(ctx, found.counts); err != nil {
			return nil, err
		}
	}
	r.measure(ctx, found, r.start) // After the offsets were read, so that none lies beyond the end by being newer.
	if !r.proven && kafkaclient.IsMistake(found.fault) {
		return nil, found.fault
	}
	t.resumptions = r.resume(found, past)
	if r.task.DryRun {
		return t, nil
	}
	var fresh []groupOffset
	for _, p := range found.partitions {
		if resumption := t.resumptions[p]; resumption.fresh {
			fresh = append(fresh, stamped(p.topic, p.index, resumption.Position))
		}
	}
	return t, r.group.commit(ctx, t.lease, fresh)
}

// launch starts a term's fetchers and its watcher.
func (r *reader) launch(t *term) {
	t.ctx, t.end = context.WithCancelCause(r.ctx)
	if t.lease != nil {
		stop := context.AfterFunc(t.lease.ctx, func() { t.end(context.Cause(t.lease.ctx)) })
		context.AfterFunc(t.ctx, func() { stop() })
	}
	var watching context.Context
	r.stopWatching()
	watching, r.stopWatching = context.WithCancel(r.ctx)
	r.workers.Go(func() { r.watch(watching, t) })

	var unfinished []*partition
	for _, p := range t.partitions {
		if _, read := t.resumptions[p]; read && p.position.Load() < p.goal {
			unfinished = append(unfinished, p)
		}
	}
	leaders := byLeader(unfinished)
	t.fetched, t.unproven = make(chan *fetch, fetchesAhead*len(leaders)), len(leaders)
	for leader, partitions := range leaders {
		f := newFetcher(r.source, leader, partitions, r.task.Memory/len(leaders))
		r.workers.Go(func() {
			if err := f.run(t); err != nil {
				t.end(err)
			}
		})
	}
}

// watch ends the term when the layout changes, and keeps the lag meter moving while nothing is read.
// For that it outlives the term, until the next one begins.
func (r *reader) watch(ctx context.Context, t *term) {
	period := r.surveyPeriod
	if t.fault != nil {
		period = min(period, 100*time.Millisecond)
	}
	for ; outage.Sleep(ctx, period) == nil; period = min(2*period, r.surveyPeriod) {
		found, err := r.describeOwn(ctx)
		if err != nil {
			continue // The fetchers report an outage.
		}
		r.measure(ctx, found, latest)
		if !found.sameLayout(t.survey) || r.task.Shared && r.wasReset(ctx, t) {
			t.end(errReplan)
		}
		ends := map[string]int64{}
		for _, p := range found.readable() {
			ends[p.name] = p.end
		}
		for p := range t.resumptions {
			if end, known := ends[p.name]; known {
				p.seenEnd.Store(end)
			}
		}
		if ctx.Err() == nil {
			r.meterLag(t)
		}
	}
}

func (r *reader) meterLag(t *term) {
	var lag int64
	for p := range t.resumptions {
		lag += max(p.seenEnd.Load()-p.position.Load(), 0)
	}
	r.lag.Store(lag)
}
