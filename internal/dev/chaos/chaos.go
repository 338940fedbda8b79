// Package chaos shows the guarantees from outside. Numbered messages flow through Kafka and Redis Pub/Sub
// into ClickHouse while things break, and then every row is compared with what was sent.
//
// The seed decides the messages, the faults and their settings. It cannot decide the timing.
package chaos

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/downspout-go/downspout/internal/dev/rig"
)

// Options say what to break.
type Options struct {
	Binary string
	// Dir gets the config, the state and the log.
	Dir  string
	Seed uint64
	// Faults is how many to inject. Every kind comes once before any comes twice.
	Faults int
	// Kinds are those to draw from.
	Kinds []Fault
	// NoDeduplication makes the tables ignore tokens, which the checker should then notice.
	NoDeduplication bool
	// Progress gets a line for each fault.
	Progress io.Writer
}

// Run injects the faults, and returns the checker's verdict. An error means that there is none.
func Run(ctx context.Context, options Options) (*Verdict, error) {
	s := &stage{Options: options, random: rand.New(rand.NewPCG(options.Seed, 0))}
	defer s.close()
	if err := s.open(ctx); err != nil {
		return nil, err
	}

	stop := make(chan struct{})
	group, flowing := errgroup.WithContext(ctx)
	group.Go(func() error { return repeat(flowing, stop, s.kafkaFlow.publish) })
	group.Go(func() error { return repeat(flowing, stop, s.pubSubFlow.publish) })
	group.Go(func() error {
		defer close(stop)
		return s.injectAll(flowing)
	})
	if err := group.Wait(); err != nil {
		return nil, err
	}
	if err := s.finish(ctx); err != nil {
		return nil, err
	}
	return s.check(ctx)
}

func (s *stage) injectAll(ctx context.Context) error {
	if err := s.catchUp(ctx); err != nil {
		return err
	}
	for i, fault := range deal(s.Kinds, s.Faults, s.random) {
		start, name := time.Now(), fmt.Sprintf("fault %d (%s)", i+1, fault.Name)
		s.timeline = append(s.timeline, moment{name, [2]int{s.kafkaFlow.published(), s.pubSubFlow.published()}})
		err := fault.inject(ctx, s)
		if err == nil {
			// Mostly the next fault strikes while this one is still being made up for.
			if s.random.IntN(4) == 0 {
				err = s.catchUp(ctx)
			} else {
				err = s.linger(ctx, 300*time.Millisecond)
			}
		}
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		fmt.Fprintf(s.Progress, "%4d/%d %5.1f s  %s\n", i+1, s.Faults, time.Since(start).Seconds(), fault.Name)
	}
	return s.catchUp(ctx)
}

// finish delivers all that was received, and stops Downspout.
func (s *stage) finish(ctx context.Context) error {
	if err := s.run.Stop(ctx); err != nil {
		return err
	}
	if err := s.start("--drain", "--set", "grace=1m"); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, rig.Patience)
	defer cancel()
	return s.run.Wait(ctx)
}

func deal(kinds []Fault, count int, random *rand.Rand) []Fault {
	var dealt, weighted []Fault
	for _, i := range random.Perm(len(kinds)) {
		dealt = append(dealt, kinds[i])
		for range kinds[i].weight {
			weighted = append(weighted, kinds[i])
		}
	}
	for len(dealt) < count {
		dealt = append(dealt, weighted[random.IntN(len(weighted))])
	}
	return dealt[:count]
}

// repeat lets a publisher finish the burst that it is at, so that the fate of each message is known.
func repeat(ctx context.Context, stop <-chan struct{}, publish func(context.Context) error) error {
	ticks := time.NewTicker(burstInterval)
	defer ticks.Stop()
	for {
		select {
		case <-stop:
			return nil
		case <-ticks.C:
			if err := publish(ctx); err != nil {
				return err
			}
		}
	}
}
