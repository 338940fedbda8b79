package supervisor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/internal/checkpoint"
	"github.com/downspout-go/downspout/internal/disk"
	"github.com/downspout-go/downspout/internal/outage"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/service/internal/cluster"
	"github.com/downspout-go/downspout/topology"
)

// takeLocal locks the first free folder under the directory local. Copies on one machine so get one each,
// and a restarted copy gets back the one that it had.
func (v *supervisor) takeLocal() (memberID string, err error) {
	for slot := 0; ; slot++ {
		v.local = filepath.Join(v.pipeline.Local, strconv.Itoa(slot))
		if err = v.lock.Lock(v.local); !errors.Is(err, engine.ErrStateInUse) {
			break
		}
	}
	if err != nil {
		return "", errors.Unwrap(err) // The fault is in local, not in state.
	}
	path := filepath.Join(v.local, "member")
	if id, err := os.ReadFile(path); err == nil {
		return string(id), nil
	}
	memberID = checkpoint.NewID()
	return memberID, disk.WriteFile(disk.OS, path, []byte(memberID))
}

// join prepares the shared state and joins the other copies. Leave it after the last worker has stopped.
func (v *supervisor) join(ctx context.Context) (leave func(), err error) {
	p := v.pipeline
	group, err := p.Group()
	if err != nil {
		return nil, err
	}
	member := cluster.Member{Started: time.Now(), Workers: p.Workers, Timeout: p.MemberTimeout, Log: v.log}
	if member.ID, err = v.takeLocal(); err != nil {
		return nil, p.Config.Locate("local", err)
	}
	// Listening must not wait for a store that is down, so it begins under the identity of this copy's last run.
	p.Identify(v.lastIdentity())
	listensAs := p.Options.Identity
	if err := v.standByAll(); err != nil {
		return nil, err
	}
	err = outage.Track(v.log, "reaching the state").While(ctx, topology.IsTemporary, func() (err error) {
		if v.exchanges, err = p.NeedsExchange(ctx); err != nil {
			return err
		}
		if v.exchanges && p.Options.Drain {
			return p.Config.Locate("workers", errors.New("--drain cannot tell when tuples that cross workers have all arrived; stop the copies with SIGTERM instead"))
		}
		if err := v.identify(ctx); err != nil {
			return err
		}
		if err := engine.Arrange(ctx, p.State, p.Workers); err != nil {
			return p.Locate(option.Under("state", fmt.Errorf("%s: %w", p.State, err)))
		}
		return nil
	})
	if err == nil && p.Options.Identity != listensAs {
		err = v.standByAll()
	}
	if err != nil {
		return nil, err
	}
	member.Pipeline = p.Name
	member.Identity = p.Options.Identity
	joined, cancel := context.WithCancel(context.Background())
	left := make(chan struct{})
	go func() {
		defer close(left)
		err := group.Join(joined, member, v.offer)
		if err != nil && joined.Err() == nil {
			v.post(joined, func() { v.fail(p.LocateInKafka(err)) })
		}
	}()
	return func() { cancel(); <-left }, nil
}

// offer passes on the group's word, in place of any that the supervisor has not taken yet. It never waits, since
// its caller also sends the heartbeats.
func (v *supervisor) offer(indexes []int) {
	select {
	case <-v.assignments:
	default:
	}
	v.assignments <- indexes
}

// assign takes the group's word on which workers are this process's.
func (v *supervisor) assign(indexes []int) {
	if !v.joined || !slices.Equal(indexes, v.assigned) {
		if len(indexes) == 0 {
			v.log.Info("standing by: other copies have every worker. To share the work, raise workers", "workers", len(v.workers))
		} else {
			v.log.Info("given workers", "given", indexes, "workers", len(v.workers))
		}
	}
	v.joined, v.assigned = true, indexes
	for _, w := range v.workers {
		w.fenced = false
	}
}

// standByAll has the spouts listen for each worker that is not running here.
func (v *supervisor) standByAll() error {
	for index, w := range v.workers {
		if w.engine != nil {
			continue
		}
		p, e, err := v.prepare(index)
		if err == nil {
			err = p.Locate(e.StandBy())
		}
		if err != nil {
			return err
		}
	}
	return nil
}
