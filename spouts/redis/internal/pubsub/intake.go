package pubsub

import (
	"errors"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/downspout-go/downspout/internal/health"
	"github.com/downspout-go/downspout/internal/redisclient"
	"github.com/downspout-go/downspout/internal/spool"
	"github.com/downspout-go/downspout/spouts/internal/spooled"
	"github.com/downspout-go/downspout/topology"
)

const subscriptionGap = "gap in the subscription; Redis has not kept what was published in it"

// An intake is a spool and the subscribers that fill it.
type intake struct {
	*spooled.Intake
	client      *redisclient.Client
	subscribers []*subscriber
	beacon      *beacon // nil without shared state
	claim       *claim  // nil with shared state, and in a dry run
	started     sync.Once

	began  time.Time
	opened int64 // where the spool ended then

	assessing sync.Mutex
	losing    *health.Reporter
}

func openIntake(settings Settings, task *topology.Task) (*intake, error) {
	client, err := redisclient.New(settings.URL, settings.Options)
	if err != nil {
		return nil, err
	}
	in := &intake{client: client, began: time.Now(), losing: health.For(task.Log, subscribing)}
	in.Intake, err = spooled.Open(task, settings.SpoolSize, in)
	if err != nil {
		return nil, errors.Join(err, client.Close())
	}
	in.opened = in.Spool.End()
	if task.Shared {
		in.beacon = newBeacon(in, settings, task)
	} else if !task.DryRun {
		in.claim = newClaim(in, settings)
	}
	for _, topics := range settings.split() {
		if task.Shared {
			topics.control = in.beacon.channel
		}
		one := &subscriber{intake: in, client: client, topics: topics, batch: new(spool.Batch)}
		one.heard.Store(in.HeardBefore)
		in.subscribers = append(in.subscribers, one)
	}
	return in, nil
}

// subscribe starts the subscribers, unless they are running.
func (in *intake) subscribe() {
	in.started.Do(func() {
		for _, one := range in.subscribers {
			in.Go(one.run)
		}
		if in.beacon != nil {
			in.Go(in.beacon.run)
			in.Go(in.beacon.lender.run)
		}
	})
}

// assess reports the component as losing while a subscription is broken. A standby loses nothing by that, since
// nothing reads its spool. The working copy cannot know, until it is back, whether a standby has heard more.
func (in *intake) assess() {
	in.assessing.Lock()
	defer in.assessing.Unlock()
	defer in.Wake()
	for _, one := range in.subscribers {
		if fault := one.fault.Load(); fault != nil && (in.beacon == nil || in.beacon.reading.Load()) {
			in.losing.Set(health.Losing, (*fault).Error())
			return
		}
	}
	in.losing.Clear()
}

// Up implements spooled.Source.
func (in *intake) Up() bool {
	return !slices.ContainsFunc(in.subscribers, func(s *subscriber) bool { return !s.subscribed.Load() })
}

// Starved implements spooled.Source.
func (in *intake) Starved() bool {
	return slices.ContainsFunc(in.subscribers, func(s *subscriber) bool {
		since := s.busySince.Load()
		return since != 0 && time.Since(time.Unix(0, since)) > 3*gatherTime
	})
}

// Dropped implements spooled.Source.
func (in *intake) Dropped() {
	if in.beacon != nil {
		in.beacon.broke(false)
	}
}

// Heard implements spooled.Source.
func (in *intake) Heard() int64 {
	heard := int64(math.MaxInt64)
	for _, one := range in.subscribers {
		heard = min(heard, one.heard.Load())
	}
	return heard
}

// InStep implements topology.Standby.
func (in *intake) InStep() bool {
	return in.beacon == nil || in.beacon.reading.Load() || in.beacon.passed()
}

// Close unsubscribes, and leaves all that was received on disk.
func (in *intake) Close() error {
	defer in.losing.Clear()
	if in.beacon != nil {
		in.beacon.sayFarewell()
	}
	return errors.Join(in.Intake.Close(), in.client.Close())
}
