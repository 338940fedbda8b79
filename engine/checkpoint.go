package engine

import (
	"fmt"
	"slices"
	"time"

	"github.com/downspout-go/downspout/internal/checkpoint"
	"github.com/downspout-go/downspout/internal/outage"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
)

// A snapshot is a cut on its way to the store.
type snapshot struct {
	draft   *checkpoint.Draft
	cut     cut
	changed bool
	letters []DeadLetter
	trees   trees
}

// checkpoint takes a cut, saves it while tuples flow again, and then acts on its being saved.
func (e *Engine) checkpoint(w wave) error {
	var s snapshot
	w.save = true
	if err := e.pause(w, func() { s = e.snapshot(w.last) }); err != nil {
		return err
	}
	if s.changed {
		began := time.Now()
		save := func() error { return e.unlessFenced(e.store.Save(s.draft)) }
		if err := outage.Track(e.log, "saving a checkpoint").Retry(e.life, save); err != nil {
			return err
		}
		manifest := s.draft.Manifest // A copy, so that the draft's borrowed bytes can go.
		e.manifest.Store(&manifest)
		e.meters.get(meterCheckpoints).Add(1)
		e.options.Observe("", SampleCheckpointSeconds, time.Since(began).Seconds())
	}
	e.ledger.Lock()
	for _, n := range e.nodes {
		if n.outbox != nil {
			n.outbox.markSaved()
		}
	}
	e.addCut(s.cut)
	e.ledger.Unlock()
	s.trees.add(-1)
	e.lettersSaved(s.letters, len(s.draft.Replayed))
	e.enforceStateLimit()
	return nil
}

// snapshot runs while nothing moves but the deliveries.
func (e *Engine) snapshot(last bool) snapshot {
	e.active.Store(false)
	e.budget.unsavedBytes.Store(0)
	e.relievePressure()
	exchanged := e.exchange.seal()
	e.ledger.Lock()
	defer e.ledger.Unlock()
	select {
	case <-e.checkpointDue:
	default:
	}
	s := snapshot{draft: e.manifest.Load().Next(), cut: cut{bookmarks: make([]bookmark, len(e.nodes)), batches: make([]uint64, len(e.nodes))}}
	s.trees, s.draft.Stopped = exchanged, last && e.budget.sealed.Load() == 0
	s.changed = s.draft.Stopped != e.manifest.Load().Stopped
	note := func(changed bool) { s.changed = s.changed || changed }
	for i, n := range e.nodes {
		var saved checkpoint.Component
		var changed bool
		s.cut.bookmarks[i], changed = n.positions.snapshot()
		saved.Positions = s.cut.bookmarks[i].positions
		note(changed)
		if n.outbox != nil {
			saved.Batches, changed = n.outbox.save(s.draft.NewBlob())
			s.cut.batches[i] = n.outbox.opened
			note(changed)
		}
		saved.States, changed = n.saveStates(s.draft)
		note(changed)
		blob := s.draft.NewBlob()
		for _, t := range n.bolts {
			held, changed := t.saveHolds(blob)
			saved.Held, s.trees, t.unsaved = append(saved.Held, held...), append(s.trees, t.unsaved...), nil
			note(changed)
		}
		// The tuples held at the start have been given back, so their old records must go.
		note(len(n.saved.Held) > 0)
		n.saved = checkpoint.Component{}
		if n.clock.given > startOfTime {
			saved.Watermark = n.clock.given
		}
		if last := e.manifest.Load().Components[n.Name]; last != nil {
			note(last.Watermark != saved.Watermark)
		}
		if !saved.IsEmpty() || saved.Watermark != 0 {
			s.draft.Components[n.Name] = &saved
		}
	}
	s.letters = e.saveLetters(s.draft)
	note(len(s.letters)+len(s.draft.Replayed) > 0)
	return s
}

// relievePressure seals the open batches if they are what keeps the spouts waiting.
func (e *Engine) relievePressure() {
	if e.budget.used.Load() < e.budget.limit || e.budget.sealed.Load() > 0 {
		return
	}
	for _, n := range e.nodes {
		for _, t := range n.bolts {
			if t.batch != nil && t.batch.batch != nil {
				t.batch.Seal()
				n.meters.get(meterPressure).Add(1)
			}
		}
	}
}

func (e *Engine) enforceStateLimit() {
	if e.total(meterStateSize) <= int64(e.options.StateMemory) {
		return
	}
	size := func(n *node) int64 { return n.meters.read()[meterStateSize] }
	largest := slices.MaxFunc(e.nodes, func(a, b *node) int { return int(size(a) - size(b)) })
	e.stop(&topology.Error{Component: largest.Name, Err: fmt.Errorf(
		"its state has grown to %s, which passes state_memory (%s). Everything is saved: raise state_memory, or have the bolt keep less, and start again",
		option.Size(size(largest)), e.options.StateMemory)})
}
