package engine

import (
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

const (
	// idleAfter is how long a partition that has caught up must be quiet before the watermark goes on without it.
	idleAfter = 5 * time.Second
	// longStall is how long the spouts may go unread before "caught up" is in doubt.
	longStall = time.Second
	// recoveryWaves is how many waves they then get to say where they stand.
	recoveryWaves = 3
)

// eventTime knows which of the spouts' partitions hold the watermark back.
type eventTime struct {
	used    bool
	blocked func() bool // reports whether the spouts are kept from reading

	mu         sync.Mutex
	partitions map[tuple.Source]*partition
	// listened is the time for which the spouts have been free to read. Quiet is measured on this clock:
	// a partition that nobody reads is not idle.
	listened  time.Duration
	changedAt time.Duration
	tickedAt  time.Time
	freeAt    time.Time // when the spouts were last free
	doubt     int       // the waves until partitions may be idle again

	pacing pacing
	ahead  atomic.Pointer[map[tuple.Source]bool]
}

type partition struct {
	partitionState
	task   *spoutTask
	next   topology.Lag // takes effect once the task's rows are in the graph
	nextAt time.Duration
}

type partitionState struct {
	lag     topology.Lag
	knownAt time.Duration
	unnamed bool // it stands for the partitions of a task that has yet to name any
	drained bool // it is behind, and will not be read again in this run
}

// A survey is the partitions as a wave finds them.
type survey struct {
	partitions map[tuple.Source]partitionState
	listened   time.Duration
	inDoubt    bool
}

// holds reports whether a partition that last gave a time at heardAt holds the watermark back.
func (s survey) holds(p partitionState, heardAt time.Duration) bool {
	return p.lag == topology.Behind || s.inDoubt || s.listened-max(heardAt, p.knownAt) < idleAfter
}

func unnamedPartitions(t *spoutTask) tuple.Source {
	return tuple.Source{Spout: t.node.Name, Partition: "\x00" + strconv.Itoa(t.index)}
}

// enrol makes a new task hold the watermark back. A spout with offsets has partitions to report, and is
// waited for; any other is idle once it is quiet.
func (et *eventTime) enrol(t *spoutTask) {
	lag := topology.CaughtUp
	if t.node.Declares(tuple.OffsetField) {
		lag = topology.Behind
	}
	et.mu.Lock()
	defer et.mu.Unlock()
	et.partitions[unnamedPartitions(t)] = &partition{partitionState: partitionState{lag: lag, unnamed: true}, task: t, next: lag}
}

// find returns the named partition, which is new with the given lag if it was unknown.
func (et *eventTime) find(t *spoutTask, name string, lag topology.Lag) *partition {
	source := tuple.Source{Spout: t.node.Name, Partition: name}
	et.changedAt = et.listened
	delete(et.partitions, unnamedPartitions(t))
	if et.partitions[source] == nil {
		et.partitions[source] = &partition{partitionState: partitionState{lag: lag, knownAt: et.listened}, task: t, next: lag}
	}
	return et.partitions[source]
}

func (et *eventTime) setLag(t *spoutTask, name string, lag topology.Lag) {
	et.mu.Lock()
	defer et.mu.Unlock()
	p := et.find(t, name, topology.Behind)
	if p.task, p.next, p.nextAt, p.drained = t, lag, et.listened, false; lag == topology.Behind || !t.emitting.Load() {
		p.lag = lag
	} else {
		t.changing = append(t.changing, p)
	}
	if !et.used && p.lag == topology.Ended { // No wave will come to forget it.
		delete(et.partitions, tuple.Source{Spout: t.node.Name, Partition: name})
	}
}

// see notes rows from a partition, which its spout may never have reported.
func (et *eventTime) see(t *spoutTask, name string) {
	if et.used {
		et.mu.Lock()
		defer et.mu.Unlock()
		et.find(t, name, topology.CaughtUp)
	}
}

// applyLags makes the changes of lag that waited for the task's rows.
func (et *eventTime) applyLags(t *spoutTask) {
	if !t.emitting.Load() {
		return
	}
	et.mu.Lock()
	defer et.mu.Unlock()
	for _, p := range t.changing {
		p.lag = p.next
	}
	t.changing = t.changing[:0]
	t.emitting.Store(false)
}

// endAll lets go of the partitions of a task that has nothing more to give. One that was left with unread
// messages still holds the watermark, or they would be late in the next run.
func (et *eventTime) endAll(t *spoutTask) {
	et.mu.Lock()
	defer et.mu.Unlock()
	for _, p := range et.partitions {
		switch {
		case p.task != t:
		case p.lag == topology.Behind && t.endless.Load() && !p.unnamed:
			p.drained = true
		case p.lag == topology.Behind || t.node.Tasks == 1:
			p.lag, p.next = topology.Ended, topology.Ended
		}
	}
	et.changedAt = et.listened
}

// mayAdvance is called at each watermarkInterval. It spares an idle topology its waves.
func (et *eventTime) mayAdvance() bool {
	et.mu.Lock()
	defer et.mu.Unlock()
	now, free := time.Now(), !et.blocked()
	if et.doubt == 0 && now.Sub(et.freeAt) > longStall {
		et.doubt = recoveryWaves
	} else if et.doubt > 0 && free {
		et.doubt--
	}
	if free {
		et.listened, et.freeAt = et.listened+min(now.Sub(et.tickedAt), 2*watermarkInterval), now
	}
	et.tickedAt = now
	for _, p := range et.partitions {
		if p.lag == topology.Behind {
			return true
		}
	}
	return et.listened-et.changedAt < 2*idleAfter
}

// activePartitions returns the partitions that have not ended. No spout is sending while it runs.
func (et *eventTime) activePartitions() survey {
	if !et.used {
		return survey{}
	}
	et.mu.Lock()
	defer et.mu.Unlock()
	s := survey{partitions: map[tuple.Source]partitionState{}, listened: et.listened, inDoubt: et.doubt > 0}
	for source, p := range et.partitions {
		// A Reader that fetched a frame and has gone on to wait has no rows for the change to follow.
		if et.listened-p.nextAt >= idleAfter {
			p.lag = p.next
		}
		if p.lag != topology.Ended {
			s.partitions[source] = p.partitionState
		} else if p.next == topology.Ended {
			delete(et.partitions, source)
		}
	}
	return s
}
