package eventtime

import (
	"strconv"
	"sync/atomic"
	"time"

	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// A partition is an ordered part of a source. The clocks' mu guards it.
type partition struct {
	partitionState
	reader *Reader
	next   topology.Lag // takes effect once the reader's rows are in the graph
	nextAt time.Duration
}

type partitionState struct {
	lag       topology.Lag
	knownAt   time.Duration // on its spout's clock of listening
	unnamed   bool          // it stands for the partitions of a task that has yet to name any
	drained   bool          // it is behind, and will not be read again in this run
	readToEnd bool          // it has caught up, and will not be read again in this run
}

// A Reader is the partitions of one spout task. It is safe for concurrent use.
type Reader struct {
	clocks    *Clocks
	spout     string
	alone     bool // the spout has no other task
	listening *listening
	unnamed   tuple.Source

	emitting atomic.Bool
	changing []*partition // those whose next lag waits for the rows that are being emitted
}

// NewReader adds a spout's task, which holds the watermark back from now on. A spout with offsets has partitions to
// report, and is waited for. Any other is idle once it is quiet.
func (c *Clock) NewReader(task int) *Reader {
	cs, spout := c.clocks, c.component
	r := &Reader{
		clocks: cs, spout: spout.Name, alone: spout.Tasks == 1, listening: cs.spouts[spout.Name],
		unnamed: tuple.Source{Spout: spout.Name, Partition: "\x00" + strconv.Itoa(task)},
	}
	lag := topology.CaughtUp
	if spout.Declares(tuple.OffsetField) {
		lag = topology.Behind
	}
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.partitions[r.unnamed] = &partition{partitionState: partitionState{lag: lag, unnamed: true}, reader: r, next: lag}
	return r
}

func (r *Reader) source(name string) tuple.Source {
	return tuple.Source{Spout: r.spout, Partition: name}
}

// find returns the named partition, which is new with the given lag if it was unknown. The clocks' mu is held.
func (r *Reader) find(name string, lag topology.Lag) *partition {
	partitions, now := r.clocks.partitions, r.listening.listened
	r.listening.changedAt = now
	delete(partitions, r.unnamed)
	source := r.source(name)
	if partitions[source] == nil {
		partitions[source] = &partition{partitionState: partitionState{lag: lag, knownAt: now}, reader: r, next: lag}
	}
	return partitions[source]
}

// SetLag takes a spout's report of a partition, and returns whether that was news.
func (r *Reader) SetLag(name string, lag topology.Lag) (changed bool) {
	cs := r.clocks
	cs.mu.Lock()
	defer cs.mu.Unlock()
	known := cs.partitions[r.source(name)] != nil
	p := r.find(name, topology.Behind)
	changed = p.next != lag && (known || lag != topology.Ended)
	p.reader = r
	p.next = lag
	p.nextAt = r.listening.listened
	p.drained, p.readToEnd = false, false
	if lag == topology.Behind || !r.emitting.Load() {
		p.lag = lag
	} else {
		r.changing = append(r.changing, p)
	}
	if !cs.used && p.lag == topology.Ended { // No wave will come to forget it.
		delete(cs.partitions, r.source(name))
	}
	return changed
}

// Ahead reports whether a partition is so far beyond the others that reading it would only pile up state.
func (r *Reader) Ahead(name string) bool { return r.clocks.isAhead(r.source(name)) }

// Emitting says that the task has begun to make rows, which any change of lag must follow.
func (r *Reader) Emitting() {
	if !r.emitting.Load() {
		r.emitting.Store(true)
	}
}

// Read notes rows from a partition, which its spout may never have reported.
func (r *Reader) Read(name string) {
	if cs := r.clocks; cs.used {
		cs.mu.Lock()
		defer cs.mu.Unlock()
		r.find(name, topology.CaughtUp)
	}
}

// Sent makes the changes of lag that waited for the task's rows.
func (r *Reader) Sent() {
	if !r.emitting.Load() {
		return
	}
	r.clocks.mu.Lock()
	defer r.clocks.mu.Unlock()
	for _, p := range r.changing {
		p.lag = p.next
	}
	r.changing = r.changing[:0]
	r.emitting.Store(false)
}

// End lets go of the partitions of a task that has nothing more to give. If the source is endless, a partition that
// was left with unread messages still holds the watermark, or they would be late in the next run.
func (r *Reader) End(endless bool) {
	r.clocks.mu.Lock()
	defer r.clocks.mu.Unlock()
	for _, p := range r.clocks.partitions {
		switch {
		case p.reader != r:
		case p.lag == topology.Behind && endless && !p.unnamed:
			p.drained = true
		case p.lag == topology.Behind || r.alone:
			p.lag, p.next = topology.Ended, topology.Ended
		default:
			p.readToEnd = true
		}
	}
	r.listening.changedAt = r.listening.listened
}
