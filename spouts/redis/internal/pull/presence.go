package pull

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/downspout-go/downspout/internal/health"
	"github.com/downspout-go/downspout/internal/outage"
	"github.com/downspout-go/downspout/option"
)

const (
	maxBeat = time.Second
	// A run that has not been heard for runSilence has crashed.
	runSilence = 3 * maxBeat

	cloned = "another process reads with a copy of this state, as on a cloned machine. " +
		"To share the messages with it, delete state on the clone"
)

var errCloned = errors.New("another process has taken over with a copy of this state")

// A presence tells a key's other readers that this one is alive.
//
// It also keeps a cloned state from being read with twice. Both processes would have one reader's name, and each
// would emit what the other has taken. So each run announces itself under that name before it reads, and withdraws
// if it then finds another run alive.
type presence struct {
	*feed
	run atomic.Pointer[string] // this run's name while it may read. Names sort by age.
	// inTouch is since when every heartbeat has worked, in Unix nanoseconds, or zero.
	inTouch atomic.Int64

	// The rest belongs to acquire.
	rivalled  bool      // the other run has shown itself to be alive, and not just lately crashed
	lastRival time.Time // when another run was last seen, or could not have been
}

func (p *presence) beatEvery() time.Duration { return min(p.tidyEvery(), maxBeat) }

// acquire returns once this run may read. After a crash that takes runSilence. A clone waits until the other
// process has been silent for reclaim_after, since the clone's checkpoint is out of date.
func (p *presence) acquire(ctx context.Context) error {
	waiting := health.For(p.log, "standing by")
	defer waiting.Clear()
	began := time.Now()
	p.lastRival = began
	for p.run.Load() == nil && !p.task.DryRun {
		run := fmt.Sprintf("%020d%s", time.Now().UnixNano(), rand.Text()[:4])
		rival, err := p.announce(ctx, run)
		if rival != "" {
			p.lastRival = time.Now()
		}
		outlasted := p.reclaimAfter != option.None && time.Since(p.lastRival) >= p.reclaimAfter
		if err == nil && rival == "" && (!p.rivalled || outlasted) {
			p.rivalled = false
			p.run.Store(&run)
			break
		}
		if err := cmp.Or(err, p.withdraw(run)); err != nil {
			return err
		}
		if !p.rivalled && time.Since(began) > runSilence+maxBeat {
			p.rivalled = true
			p.log.Warn("standing by: " + cloned)
		}
		if p.rivalled {
			waiting.Set(health.Waiting, cloned)
		}
		// Two runs that start together both withdraw, so they must not try again together.
		if err := outage.Sleep(ctx, maxBeat/10+mathrand.N(maxBeat/2)); err != nil {
			return err
		}
	}
	return nil
}

// announce sends a heartbeat, and returns the oldest other run that is alive, if any. Shared state has none: it
// moves between processes on purpose, and lets only one of them count.
func (p *presence) announce(ctx context.Context, run string) (rival string, err error) {
	alive, err := p.source.beat(ctx, run)
	alive = slices.DeleteFunc(alive, func(other string) bool { return other == run })
	if len(alive) == 0 || p.task.Shared {
		return "", err
	}
	return slices.Min(alive), err
}

func (p *presence) withdraw(run string) error {
	ctx, cancel := context.WithTimeout(context.Background(), closeWait)
	defer cancel()
	return p.source.leave(ctx, run)
}

// beat goes on while the sinks are stalled, which is when other readers could take this one for dead.
func (p *presence) beat(ctx context.Context) {
	for outage.Sleep(ctx, p.beatEvery()) == nil {
		run := p.run.Load()
		if run == nil {
			continue
		}
		rival, err := p.announce(ctx, *run)
		if err != nil { // The fetches meet the same fault, and report it.
			p.inTouch.Store(0)
			continue
		}
		p.inTouch.CompareAndSwap(0, time.Now().UnixNano())
		if rival != "" && rival < *run { // The older one was only frozen, or out of touch.
			p.release()
		}
	}
}

// release gives up the right to read, which spares the next run the wait.
func (p *presence) release() {
	if run := p.run.Swap(nil); run != nil {
		_ = p.withdraw(*run) // It falls silent anyway.
	}
}

// silence returns how long another reader must have been silent to count as dead, or zero if none
// does: after an outage all were, and the living need a few beats to show themselves. Of a pipeline's
// workers, only the first takes over from others.
func (p *presence) silence() time.Duration {
	since := p.inTouch.Load()
	settled := since != 0 && time.Since(time.Unix(0, since)) >= 3*p.tidyEvery()
	if p.task.Worker == 0 && (p.task.Drain || settled) {
		return max(p.reclaimAfter, 0)
	}
	return 0
}
