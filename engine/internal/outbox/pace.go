package outbox

import (
	"time"

	"github.com/downspout-go/downspout/engine/internal/run"
)

const (
	// maxSealed keeps the manifest small when batches are tiny.
	maxSealed = 256
	// MaxBacklog is the same for a sink that is down, whose batches wait on disk.
	MaxBacklog = 10_000
)

// A Pace is how an outbox is keeping up.
type Pace struct {
	// BackedUp says that reading further ahead would take room, and deliver nothing sooner.
	BackedUp bool
	// Down says that the last attempt to deliver failed, or is overdue.
	Down bool
	// OnDisk says that new batches wait on disk, because the sink is down or has not caught up since it was.
	OnDisk bool
	// Full says that no more may wait there.
	Full bool
}

// Pace returns how the outbox is keeping up. The budget's Room is raised when that changes for the better.
func (o *Outbox) Pace() Pace {
	o.set.mu.Lock()
	defer o.set.mu.Unlock()
	pace := Pace{BackedUp: o.backedUp(), Down: o.failing > 0, OnDisk: o.behind && o.set.run.Durable}
	pace.Full = (pace.OnDisk || o.aside > 0) && (o.sealed+o.aside >= MaxBacklog || o.backlog.Load() >= o.set.backlogLimit)
	pace.Down = pace.Down || pace.Full && o.failingSidings() > 0
	return pace
}

// backedUp is true once each courier has a batch in hand, and more are waiting. The set's mu is held.
func (o *Outbox) backedUp() bool {
	share := o.set.run.Budget.Limit() / run.BatchShare / int64(len(o.set.all))
	return o.sealed >= maxSealed || o.sealed > len(o.senders) && o.sealedBytes >= share
}

// A verdict is what a sender knows of its destination.
type verdict uint8

const (
	working verdict = iota
	// wasDown follows a failed attempt. The destination may have come back since, so a stop tries it again.
	wasDown
	// down means that the destination is silent now, or has failed since the stop began.
	down
)

func (s *sender) judge(v verdict) {
	o := s.outbox
	o.set.mu.Lock()
	defer o.set.mu.Unlock()
	switch {
	case s.verdict == v:
		return
	case s.verdict == working:
		if o.failing == 0 {
			o.downSince = time.Now()
		}
		o.failing++
		o.behind = true
		o.unloadReady()
	case v == working:
		o.failing--
	}
	s.verdict = v
	o.showFailing()
}

// showFailing follows a change of verdict. The set's mu is held.
func (o *Outbox) showFailing() {
	o.component.Meters.Get(meterFailing).Store(int64(o.failing + o.failingSidings()))
	o.set.run.Budget.Room.Raise()
	o.set.run.MayEnd.Raise()
}

func (o *Outbox) failingSidings() (failing int) {
	for _, s := range o.sidings {
		if s.verdict != working {
			failing++
		}
	}
	return failing
}
