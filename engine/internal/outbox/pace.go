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
	pace.Full = pace.OnDisk && (o.sealed >= MaxBacklog || o.backlog.Load() >= o.set.backlogLimit)
	return pace
}

// backedUp is true once each courier has a batch in hand, and more are waiting. The set's mu is held.
func (o *Outbox) backedUp() bool {
	share := o.set.run.Budget.Limit() / run.BatchShare / int64(len(o.set.all))
	return o.sealed >= maxSealed || o.sealed > len(o.senders) && o.sealedBytes >= share
}

// setDown notes whether a sender's destination is failing.
func (s *sender) setDown(down bool) {
	o := s.outbox
	o.set.mu.Lock()
	defer o.set.mu.Unlock()
	switch {
	case s.down == down:
		return
	case down:
		if o.failing == 0 {
			o.downSince = time.Now()
		}
		o.failing++
		o.behind = true
		o.unloadReady()
	default:
		o.failing--
	}
	s.down = down
	o.component.Meters.Get(meterFailing).Store(int64(o.failing))
	o.set.run.Budget.Room.Raise()
	o.set.run.MayEnd.Raise()
}
