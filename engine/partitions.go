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
	// maxLead is how far in event time a partition may run ahead of one that is behind.
	maxLead = 2 * time.Minute
)

// eventTime knows which of the spouts' partitions hold the watermark back.
type eventTime struct {
	used bool

	mu         sync.Mutex
	partitions map[tuple.Source]*partition
	changedAt  time.Time
	ahead      atomic.Pointer[map[tuple.Source]bool]
}

type partition struct {
	task    *spoutTask
	lag     topology.Lag
	next    topology.Lag // takes effect once the task's rows are in the graph
	heardAt time.Time
}

// unknownPartitions stands for a task's partitions until it names one.
func unknownPartitions(t *spoutTask) tuple.Source {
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
	if et.partitions == nil {
		et.partitions = map[tuple.Source]*partition{}
	}
	et.partitions[unknownPartitions(t)] = &partition{task: t, lag: lag, next: lag, heardAt: time.Now()}
}

// find returns the named partition, which is new with the given lag if it was unknown.
func (et *eventTime) find(t *spoutTask, name string, lag topology.Lag) *partition {
	source := tuple.Source{Spout: t.node.Name, Partition: name}
	et.changedAt = time.Now()
	if et.partitions[source] == nil {
		delete(et.partitions, unknownPartitions(t))
		et.partitions[source] = &partition{task: t, lag: lag, next: lag, heardAt: et.changedAt}
	}
	return et.partitions[source]
}

func (et *eventTime) setLag(t *spoutTask, name string, lag topology.Lag) {
	et.mu.Lock()
	defer et.mu.Unlock()
	p := et.find(t, name, topology.Behind)
	if p.task, p.next = t, lag; lag == topology.Behind || !t.emitting.Load() {
		p.lag = lag
	} else {
		t.changing = append(t.changing, p)
	}
}

// see notes rows from a partition, which its spout may never have reported.
func (et *eventTime) see(t *spoutTask, name string) {
	if et.used {
		et.mu.Lock()
		defer et.mu.Unlock()
		if t.node.Tasks > 1 {
			delete(et.partitions, unknownPartitions(t)) // Another task may have named the same partition first.
		}
		et.find(t, name, topology.CaughtUp)
	}
}

// settle applies the changes of lag that waited for the task's rows.
func (et *eventTime) settle(t *spoutTask) {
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

func (et *eventTime) endAll(t *spoutTask) {
	et.mu.Lock()
	defer et.mu.Unlock()
	for _, p := range et.partitions {
		if p.task == t && (p.lag == topology.Behind || t.node.Tasks == 1) {
			p.lag, p.next = topology.Ended, topology.Ended
		}
	}
	et.changedAt = time.Now()
}

// mayAdvance spares an idle topology its waves.
func (et *eventTime) mayAdvance() bool {
	et.mu.Lock()
	defer et.mu.Unlock()
	return time.Since(et.changedAt) < 2*idleAfter
}

func (et *eventTime) activePartitions() map[tuple.Source]topology.Lag {
	if !et.used {
		return nil
	}
	et.mu.Lock()
	defer et.mu.Unlock()
	active := map[tuple.Source]topology.Lag{}
	for source, p := range et.partitions {
		if p.lag == topology.Ended && p.next == topology.Ended {
			delete(et.partitions, source)
		} else if p.lag == topology.Behind || p.lag == topology.CaughtUp && time.Since(p.heardAt) < idleAfter {
			active[source] = p.lag
		}
	}
	return active
}

// heardFrom notes that a partition has given event times, so that it is not idle.
func (et *eventTime) heardFrom(source tuple.Source, active map[tuple.Source]topology.Lag) {
	et.mu.Lock()
	defer et.mu.Unlock()
	if p := et.partitions[source]; p != nil {
		p.heardAt = time.Now()
		if _, known := active[source]; !known {
			active[source] = p.lag
		}
	}
}

// align pauses the partitions that have run far ahead of the slowest one that is behind.
func (et *eventTime) align(nodes []*node, active map[tuple.Source]topology.Lag) {
	if !et.used {
		return
	}
	latest, slowest := map[tuple.Source]int64{}, int64(endOfTime)
	for _, n := range nodes {
		for source, t := range n.clock.latest {
			latest[source] = max(latest[source], t)
		}
	}
	for source, lag := range active {
		if t := latest[source]; lag == topology.Behind && t > 0 {
			slowest = min(slowest, t)
		}
	}
	ahead := map[tuple.Source]bool{}
	for source, t := range latest {
		if t-int64(maxLead) > slowest {
			ahead[source] = true
		}
	}
	et.ahead.Store(&ahead)
}

func (et *eventTime) isAhead(source tuple.Source) bool {
	ahead := et.ahead.Load()
	return ahead != nil && (*ahead)[source]
}
