package redis

import (
	"context"
	"errors"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/downspout-go/downspout/internal/disk"
	"github.com/downspout-go/downspout/internal/spool"
	"github.com/downspout-go/downspout/option/redisconn"
	"github.com/downspout-go/downspout/topology"
)

// An intake is a spool and the subscribers that fill it. It outlives a reload, so it reports to
// whichever task claimed it last.
type intake struct {
	spool       *spool.Spool
	writer      *spool.Writer
	client      *redisconn.Client
	subscribers []*subscriber
	beacon      *beacon // nil without shared state

	began   time.Time
	opened  int64        // where the spool ended then
	reached atomic.Int64 // that, or the furthest position that a follower has saved since

	read    atomic.Int64 // how far the reader has come
	current atomic.Pointer[topology.Task]
	refusal atomic.Pointer[error] // why a subscriber that has never been subscribed cannot be
	changed chan struct{}         // the spool or a subscriber has

	stopping context.Context
	stop     func()
	stopped  chan struct{} // closed once the last message is in the spool

	syncFailing bool
}

func openIntake(settings *PubSub, task *topology.Task) (*intake, error) {
	opened, err := spool.Open(disk.OS, task.Dir, int64(settings.SpoolSize), savedCheckpoint(task))
	if err != nil {
		return nil, err
	}
	heard, err := opened.LastHeard()
	if err != nil {
		return nil, err
	}
	in := &intake{spool: opened, began: time.Now(), opened: opened.End(), changed: make(chan struct{}, 1)}
	in.reached.Store(in.opened)
	if in.client, err = settings.Client(settings.URL); err != nil {
		return nil, err
	}
	in.writer = spool.NewWriter(opened, in)
	if task.Shared {
		in.beacon = newBeacon(in, settings, task)
	}
	for _, topics := range settings.split() {
		if task.Shared {
			topics.control = in.beacon.channel
		}
		one := &subscriber{intake: in, client: in.client, topics: topics, batch: new(spool.Batch)}
		one.heard.Store(heard)
		in.subscribers = append(in.subscribers, one)
	}
	return in, nil
}

// subscribe starts the subscribers, unless they are running.
func (in *intake) subscribe() {
	if in.stopping != nil {
		if in.stopping.Err() == nil {
			return
		}
		<-in.stopped
	}
	in.stopping, in.stop = context.WithCancel(context.Background())
	in.stopped = make(chan struct{})
	var running sync.WaitGroup
	for _, one := range in.subscribers {
		running.Go(func() { one.run(in.stopping) })
	}
	if in.beacon != nil {
		running.Go(func() { in.beacon.run(in.stopping) })
	}
	go func() {
		running.Wait()
		in.writer.Flush()
		close(in.stopped)
	}()
}

func (in *intake) task() *topology.Task { return in.current.Load() }

func (in *intake) wake() {
	select {
	case in.changed <- struct{}{}:
	default:
	}
}

// refuse ends the run that reads the spool, now or later. Nil withdraws that: a standby lives to see the cure.
func (in *intake) refuse(why error) {
	in.refusal.Store(&why)
	in.wake()
}

func (in *intake) refused() error {
	if why := in.refusal.Load(); why != nil {
		return *why
	}
	return nil
}

const subscriptionGap = "gap in the subscription; Redis has not kept what was published in it"

func (in *intake) reportGap(message string, from, to int64, details ...any) {
	task, length := in.task(), time.Duration(max(to-from, 0)).Round(time.Millisecond)
	task.Meter("gaps_total").Add(1)
	task.Meter("gap_milliseconds_total").Add(length.Milliseconds())
	task.Log.Warn(message, append(details, "from", time.Unix(0, from).UTC(), "to", time.Unix(0, to).UTC(), "length", length)...)
}

// up reports whether every subscriber is subscribed.
func (in *intake) up() bool {
	return !slices.ContainsFunc(in.subscribers, func(s *subscriber) bool { return !s.subscribed.Load() })
}

// yield waits, for a short while at most, as long as receiving is short of CPU. Go has no priorities, and
// what the spool holds can wait while what Redis holds cannot.
func (in *intake) yield() {
	const late, longest = 3 * gatherTime, 25
	starved := func(s *subscriber) bool {
		since := s.busySince.Load()
		return since != 0 && time.Since(time.Unix(0, since)) > late
	}
	for i := 0; i < longest && (in.writer.Behind() || slices.ContainsFunc(in.subscribers, starved)); i++ {
		time.Sleep(gatherTime)
	}
}

// Close unsubscribes, and leaves all that was received on disk, with the time at which the gap starts.
func (in *intake) Close() error {
	in.stop()
	<-in.stopped
	in.writer.Close()
	heard := int64(math.MaxInt64)
	for _, one := range in.subscribers {
		heard = min(heard, one.heard.Load())
	}
	return errors.Join(in.spool.Close(heard), in.client.Close())
}

// InStep implements topology.Standby.
func (in *intake) InStep() bool {
	return in.beacon == nil || in.beacon.reading.Load() || in.beacon.passed()
}

// Wrote implements spool.Observer.
func (in *intake) Wrote() {
	in.measure()
	in.wake()
}

// measure is called by the writer too, since the reader may be paused while its lag grows.
func (in *intake) measure() {
	task := in.task()
	task.Meter("spool_bytes").Store(in.spool.Size())
	task.Meter("lag_bytes").Store(max(0, in.spool.End()-in.read.Load()))
}

// Dropped implements spool.Observer.
func (in *intake) Dropped(messages int64, cause error, first bool) {
	if in.beacon != nil {
		in.beacon.broke(false)
	}
	task := in.task()
	task.Meter("spool_dropped_total").Add(messages)
	switch {
	case first && errors.Is(cause, spool.ErrFull):
		task.Log.Error("the spool is full, and new messages are dropped until there is room; raise spool_size to ride out longer outages")
	case first:
		task.Log.Error("the spool cannot be written, and new messages are dropped until it can", "error", cause)
	}
}

// Resumed implements spool.Observer.
func (in *intake) Resumed(messages int64, from, to time.Time) {
	in.task().Log.Warn("the spool no longer drops messages", "dropped", messages, "from", from.UTC(), "to", to.UTC())
}

// Synced implements spool.Observer.
func (in *intake) Synced(err error) {
	if err != nil && !in.syncFailing {
		in.task().Log.Error("the spool cannot be synced, so a power cut would lose messages; retrying", "error", err)
	}
	in.syncFailing = err != nil
}
