package graph

import (
	"slices"
	"time"

	"github.com/downspout-go/downspout/engine/internal/eventtime"
	"github.com/downspout-go/downspout/internal/guard"
	"github.com/downspout-go/downspout/topology"
)

const meterLongestPause = "longest_pause_nanoseconds"

// A Wave passes through the graph from the spouts down, and leaves each task still, with an empty queue.
type Wave struct {
	// Finish says that the input has ended for good.
	Finish bool
	// Seal seals the open batches.
	Seal bool
	// Save captures keyed state, for a checkpoint.
	Save bool
}

// A barrier is a wave's visit to one component.
type barrier struct {
	Wave
	watermark int64
	reached   chan bool // each task sends whether it is waiting, with work that it has not done
	resume    <-chan struct{}
}

// Pause stops the spouts, drains the graph, and calls still while nothing moves. Stalled says that some bolt is
// waiting, so that it and those below it have not been given all of their input.
func (g *Graph) Pause(w Wave, still func()) (stalled bool, err error) {
	r := g.run
	r.Gate.Lock()
	defer r.Gate.Unlock()
	began := time.Now()
	resume := make(chan struct{})
	defer close(resume)
	survey := g.parts.Clocks.Survey()
	var waiting []*node
	for _, n := range g.nodes {
		starved := slices.ContainsFunc(waiting, func(above *node) bool { return slices.Contains(above.below.nodes, n) })
		b := &barrier{Wave: w, watermark: n.clock.Arrive(), reached: make(chan bool, len(n.here)), resume: resume}
		b.Finish = w.Finish && !starved
		waits := n.pass(b)
		if err := r.Life.Err(); err != nil {
			return false, err // A sender may have given up halfway, so this is no consistent cut.
		}
		if waits {
			waiting = append(waiting, n)
		}
		n.clock.Depart(survey, eventtime.Passage{
			Earliest: n.earliestHeld(), Waiting: waits, Starved: starved, Finished: b.Finish && !waits,
		})
	}
	g.parts.Clocks.Align(survey)
	if g.parts.Exchange != nil {
		g.parts.Exchange.ShareClocks(g.parts.Clocks, survey)
	}
	if err := r.Life.Err(); err != nil {
		return false, err
	}
	still()
	longest := r.Meters.Get(meterLongestPause)
	longest.Store(max(longest.Load(), int64(time.Since(began))))
	return len(waiting) > 0, nil
}

// pass returns once each of the component's tasks stands at the barrier, or the run is over.
func (n *node) pass(b *barrier) (waits bool) {
	over := n.graph.run.Life.Done()
	for _, t := range n.bolts {
		select {
		case t.queue <- envelope{barrier: b}:
		case <-over:
		}
	}
	for range n.bolts {
		select {
		case waiting := <-b.reached:
			waits = waits || waiting
		case <-over:
		}
	}
	return waits
}

// answer is a task's part in a wave.
func (t *boltTask) answer(b *barrier) error {
	if err := t.advanceWatermark(b.watermark); err != nil {
		return err
	}
	if finisher, holdsTuples := t.executor.(topology.Finisher); holdsTuples && b.Finish {
		if err := t.insist(func() error { return finisher.Finish(t.node.graph.run.Life, t) }); err != nil {
			return err
		}
	}
	return t.standStill(b, false)
}

// standStill readies the task for the cut. It then waits for the wave's end, so that no tick emits into the cut.
func (t *boltTask) standStill(b *barrier, waiting bool) error {
	if t.batch != nil && b.Seal {
		t.batch.Seal()
	}
	if t.keepsState && b.Save {
		err := guard.Call(func() error {
			t.node.states.Capture(t.index)
			return nil
		})
		if err != nil {
			return err
		}
	}
	b.reached <- waiting
	<-b.resume
	return nil
}

// insist makes a call that is part of a wave, and repeats it there while it fails for now.
func (t *boltTask) insist(method func() error) error {
	return t.outage.While(t.node.graph.run.Life, topology.IsTemporary, func() error { return t.call(envelope{}, method) })
}

// advanceWatermark calls the bolt at every wave, since what it holds changes even when the mark does not.
func (t *boltTask) advanceWatermark(mark int64) error {
	bolt, acts := t.executor.(topology.Watermarker)
	if !acts || mark == eventtime.StartOfTime {
		return nil
	}
	g := t.node.graph
	if mark != t.clock.Watermark {
		t.clock.Watermark = mark
		g.run.Active.Store(true)
	}
	if err := t.giveWatermark(bolt); err != nil {
		return err
	}
	// A bolt with much to close does it bit by bit, on the ticks that it wakes itself for. When the spouts
	// are done, this wave may be the last, so it waits for them.
	if len(t.woken) == 0 || !g.Rest().Exhausted {
		return nil
	}
	for len(t.woken) > 0 && g.run.Stopping.Err() == nil {
		<-t.woken
		if err := t.outage.While(g.run.Life, topology.IsTemporary, func() error { return t.tick(time.Now()) }); err != nil {
			return err
		}
	}
	return t.giveWatermark(bolt)
}

func (t *boltTask) giveWatermark(bolt topology.Watermarker) error {
	return t.insist(func() error {
		given := time.Unix(0, t.clock.Watermark).UTC()
		passed, err := bolt.Watermark(t.node.graph.run.Life, given, t)
		t.clock.Hold = eventtime.EndOfTime
		if passed.Before(given) {
			t.clock.Hold = max(passed.Unix(), 0)*int64(time.Second) + int64(passed.Nanosecond())
		}
		return err
	})
}
