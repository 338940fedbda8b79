// Package keyedstate saves and restores what bolts keep by key.
//
// Each checkpoint saves what changed, and rewrites a few key groups in full, in rotation. So old records fall out
// of use without any one checkpoint paying for all of the state.
package keyedstate

import (
	"fmt"
	"maps"
	"slices"

	"github.com/downspout-go/downspout/engine/internal/run"
	"github.com/downspout-go/downspout/internal/checkpoint"
	"github.com/downspout-go/downspout/topology"
)

// States are one bolt's named states. They are a [checkpoint.Part].
type States struct {
	run       *run.Run
	component *run.Component
	logs      map[string]*checkpoint.State // by name: what the checkpoints have
	shares    map[int][]*share             // by task
}

// New returns the states of a bolt, which has none until its tasks restore them.
func New(r *run.Run, component *run.Component) *States {
	return &States{run: r, component: component, logs: map[string]*checkpoint.State{}, shares: map[int][]*share{}}
}

// Has reports whether a task keeps any state.
func (s *States) Has(task int) bool { return len(s.shares[task]) > 0 }

// Any reports whether the bolt keeps any state.
func (s *States) Any() bool { return len(s.logs) > 0 }

// Forget undoes a task's calls of Restore, before it is opened again.
func (s *States) Forget(task int) { delete(s.shares, task) }

// Restore loads a task's key groups into state, and saves them from then on.
func (s *States) Restore(task int, name, layout string, state topology.KeyedState) error {
	c := s.component
	log, found := c.Restored.States[name]
	switch {
	case !found:
		log = checkpoint.State{Layout: layout, Since: make([]uint64, topology.KeyGroups)}
	case log.Layout != layout:
		return c.Unusable(fmt.Sprintf("has changed from %q to %q", log.Layout, layout))
	case log.Placement != s.placement() && s.run.Workers > 1:
		return c.Unusable(fmt.Sprintf("now keeps its state %s rather than %s", s.placement(), log.Placement))
	}
	log.Placement = s.placement()
	s.logs[name] = &log
	share := newShare(name, state, task, c.Tasks, s.run.Shared)
	s.shares[task] = append(s.shares[task], share)
	for record := range s.run.Store.StateRecords(log, share.groups) {
		var unreadable error
		err := s.run.Store.VisitGroups(log, record, func(group int, data []byte) error {
			if topology.Owner(group, c.Tasks) == task {
				unreadable = state.Load(group, data)
			}
			return unreadable
		})
		if unreadable != nil {
			return c.Unusable(fmt.Sprintf("cannot read its state %q (%v)", name, unreadable))
		}
		if err := c.SkipDamage(err, fmt.Sprintf("some changes to the state %q", name)); err != nil {
			return err
		}
	}
	return nil
}

func (s *States) placement() checkpoint.Placement {
	switch {
	case !s.component.Spread:
		return checkpoint.PerWorker
	case s.component.IsSingle():
		return checkpoint.InFirst
	default:
		return checkpoint.ByKey
	}
}

// CheckRestored refuses to go on if the checkpoint has a state that no task has asked for.
func (s *States) CheckRestored() error {
	for _, name := range slices.Sorted(maps.Keys(s.component.Restored.States)) {
		if s.logs[name] == nil {
			return s.component.Unusable(fmt.Sprintf("no longer keeps the state %q", name))
		}
	}
	return nil
}

// Capture takes a task's changes for the coming checkpoint. The task must not be running meanwhile.
func (s *States) Capture(task int) {
	for _, share := range s.shares[task] {
		share.capture()
	}
}

// Size returns the memory that the states used when they were last captured.
func (s *States) Size() (bytes int) {
	for _, shares := range s.shares {
		for _, share := range shares {
			bytes += share.size
		}
	}
	return bytes
}

// AddTo implements checkpoint.Part. It adds what the tasks have captured.
func (s *States) AddTo(draft *checkpoint.Draft) {
	blob := draft.NewBlob()
	for _, task := range slices.Sorted(maps.Keys(s.shares)) {
		for _, share := range s.shares[task] {
			extend(s.logs[share.name], share, draft, blob)
		}
	}
	saved := map[string]checkpoint.State{}
	for name, log := range s.logs {
		oldest := slices.Min(log.Since)
		for len(log.Records) > 0 && log.Records[0].Checkpoint < oldest {
			log.Records = log.Records[1:]
		}
		if len(log.Records) > 0 {
			saved[name] = *log
		}
	}
	draft.Component(s.component.Name).States = saved
}

// extend adds a capture to its log. It copies the log's slices first, since the last manifest shares them.
func extend(log *checkpoint.State, share *share, draft *checkpoint.Draft, blob *checkpoint.Blob) {
	for _, page := range share.pages.filled() {
		log.Records = append(slices.Clip(log.Records), blob.Add(page))
		draft.ChangedIf(true)
	}
	if len(share.rewritten) > 0 && len(log.Records) > 0 {
		log.Since = slices.Clone(log.Since)
		for _, group := range share.rewritten {
			log.Since[group] = draft.ID
		}
		draft.ChangedIf(true)
	}
}

// Saved implements checkpoint.Part.
func (*States) Saved() {}
