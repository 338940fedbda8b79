package kafka

import (
	"context"
	"errors"
	"maps"
	"sync/atomic"

	"github.com/downspout-go/downspout/internal/guard"
	"github.com/downspout-go/downspout/internal/kafkaclient"
)

// errReplan ends a term for a reason that is no fault: a rebalance, or a change in the topics.
var errReplan = errors.New("the group or the topics changed")

// A term is a stretch of reading under one lease, with one set of partitions. Leaders may come and go within it.
// When it ends, what was fetched ahead is dropped, and the next term is planned from scratch.
type term struct {
	*survey
	lease       *lease // nil without a member
	resumptions map[*partition]resumption

	ctx      context.Context
	end      context.CancelCauseFunc
	fetcher  *fetcher // nil if there is nothing to read
	troubles troubles
	// latest has the partitions as the watcher last found them, by name. It is nil before its first survey.
	latest atomic.Pointer[map[string]*partition]
	// unpaced is set once a drain has stopped short in some partition: the others would wait for its event time for ever.
	unpaced bool
}

// hear takes in a later survey.
func (t *term) hear(found *survey) {
	latest := map[string]*partition{}
	for _, p := range found.readable() {
		latest[p.name] = p
	}
	for p := range t.resumptions {
		if now := latest[p.name]; now != nil && now.topicID == p.topicID {
			p.hearEnd(now.end)
		}
	}
	t.latest.Store(&latest)
}

// current returns a partition as it was last found, which is nil if it could not be read.
func (t *term) current(p *partition) *partition {
	if latest := t.latest.Load(); latest != nil {
		return (*latest)[p.name]
	}
	return p
}

// covers reports whether a later survey calls for no other plan.
func (t *term) covers(found *survey) bool {
	if !maps.Equal(t.counts, found.counts) {
		return false
	}
	for i, p := range t.partitions {
		now := found.partitions[i]
		healed := p.fault != nil && now.fault == nil && (!p.doubted || now.place != p.place || now.end != p.end)
		if now.topicID != p.topicID || healed {
			return false
		}
	}
	return true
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
		cause = guard.Call(func() (err error) {
			t, err = r.plan(r.ctx)
			return err
		})
		if cause == nil { // The partitions that t.fault spares are read meanwhile.
			return t, nil
		}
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
	r.measure(ctx, found) // After the offsets were read, so that none lies beyond the end by being newer.
	if !r.proven {
		found.blame(r.tryReading(ctx, found))
		if kafkaclient.IsMistake(found.fault) {
			return nil, found.fault
		}
	}
	t.resumptions = r.resume(ctx, found, past)
	if r.task.DryRun {
		return t, nil
	}
	var fresh []groupOffset
	for _, p := range found.partitions {
		if resumption := t.resumptions[p]; resumption.fresh {
			fresh = append(fresh, groupOffset{p.topic, p.index, resumption.position})
		}
	}
	return t, r.group.commit(ctx, t.lease, fresh)
}

// launch starts a term's fetcher and its watcher.
func (r *reader) launch(t *term) {
	t.ctx, t.end = context.WithCancelCause(r.ctx)
	t.troubles.nudge = make(chan struct{}, 1)
	if t.lease != nil {
		stop := context.AfterFunc(t.lease.ctx, func() { t.end(context.Cause(t.lease.ctx)) })
		context.AfterFunc(t.ctx, func() { stop() })
	}
	var unfinished []*partition
	for p := range t.resumptions {
		if p.offset.Load() < p.goal {
			unfinished = append(unfinished, p)
		}
	}
	if len(unfinished) > 0 {
		f, err := newFetcher(r.source, t, unfinished)
		if err != nil {
			t.end(err)
			return
		}
		t.fetcher = f
		r.workers.Go(func() {
			<-t.ctx.Done()
			f.consumer.Close()
		})
	}

	watching, stop := context.WithCancel(r.ctx)
	stopped := make(chan struct{})
	r.stopWatching = func() {
		stop()
		<-stopped
	}
	r.workers.Go(func() {
		defer close(stopped)
		if err := guard.Call(func() error { return r.watch(watching, t) }); err != nil {
			t.end(err)
		}
	})
}
