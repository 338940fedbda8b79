package exchange

import (
	"github.com/downspout-go/downspout/engine/internal/eventtime"
	"github.com/downspout-go/downspout/engine/internal/run"
	"github.com/downspout-go/downspout/internal/checkpoint"
	"github.com/downspout-go/downspout/topology"
)

// A clock travels behind the tuples that it speaks for, so a bolt's watermark covers what every worker has sent it.

type clockKey struct {
	component string
	worker    int
}

// unheard is the clock of a worker that has said nothing yet. It holds the watermark back.
var unheard = checkpoint.Clock{Hold: eventtime.EndOfTime}

func (x *Exchange) hearClock(clock checkpoint.Clock) {
	if clock.Generation == x.run.Store.Generation() {
		x.remote[clockKey{clock.Component, clock.Worker}] = clock
		x.clocksChanged = true
	}
}

// ClocksFor returns the other workers' clocks for one of a bolt's inputs.
func (x *Exchange) ClocksFor(bolt *run.Component, input topology.Input) (clocks []checkpoint.Clock) {
	if !bolt.FedByOtherWorkers(input) {
		return nil
	}
	// After a clean stop the number of workers may have changed. The messages from before it are then passed on to
	// other workers behind no clock, so no watermark moves until they have all been read.
	if x.settling {
		return []checkpoint.Clock{unheard}
	}
	for worker := range x.run.Workers {
		clock, heard := x.remote[clockKey{input.From, worker}]
		if heard {
			clocks = append(clocks, clock)
		} else if worker != x.run.Worker {
			clocks = append(clocks, unheard)
		}
	}
	return clocks
}

// ShareClocks sends the clocks that a wave has changed.
func (x *Exchange) ShareClocks(clocks *eventtime.Clocks, s eventtime.Survey) {
	if x.run.Stopping.Err() != nil { // A worker that stops has not gone idle.
		return
	}
	if x.settling {
		if s.IsBehind(InboundName) {
			return
		}
		x.settling = false
		x.clocksChanged = true
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, clock := range clocks.ToShare() {
		clock.Worker = x.run.Worker
		clock.Generation = x.run.Store.Generation()
		if x.sent[clock.Component] == clock {
			continue
		}
		x.sent[clock.Component] = clock
		for worker := range x.run.Workers {
			if worker != x.run.Worker {
				x.post(worker, header{Clock: &clock}, nil)
			}
		}
	}
}
