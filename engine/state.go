package engine

import (
	"fmt"
	"slices"

	"github.com/downspout-go/downspout/internal/checkpoint"
	"github.com/downspout-go/downspout/topology"
)

// A taskState is one task's share of a keyed state.
//
// Each checkpoint saves what changed, and rewrites a few key groups in full, in rotation, so that old
// records fall out of use without any one checkpoint paying for all of the state.
type taskState struct {
	name   string
	state  topology.KeyedState
	groups []int // those that the task owns

	turn      int // the next of groups to be rewritten
	allowance int // the credit that comes every rewriteEvery captures
	credit    int // the bytes that may be spent on rewriting
	captures  int
	record    []byte
	oversized int // how many captures in a row have used little of record
	rewritten []int
	lastSize  int
}

// rewriteEvery makes the rotation move even when little changes, which bounds the number of records.
const rewriteEvery = 4

// oversizedFor is how long a large buffer is kept. Under load, large and small captures alternate, and fresh
// memory is dear.
const oversizedFor = 32

// sharedAllowance keeps a small state in few records, each of which costs a takeover one request.
const sharedAllowance = 256 << 10

func (t *boltTask) Restore(name, layout string, state topology.KeyedState) error {
	n := t.node
	saved, found := n.saved.States[name]
	if found && saved.Layout != layout {
		return unusable(n.Name, &n.saved, fmt.Sprintf("has changed from %q to %q", saved.Layout, layout))
	}
	if found && saved.Placement != n.placement() && n.engine.worker.Count > 1 {
		return unusable(n.Name, &n.saved, fmt.Sprintf("now keeps its state %s rather than %s", n.placement(), saved.Placement))
	}
	if !found {
		saved = checkpoint.State{Layout: layout, Since: make([]uint64, topology.KeyGroups)}
	}
	saved.Placement = n.placement()
	n.states[name] = &saved
	share := &taskState{name: name, state: state, allowance: 1}
	if n.engine.options.Worker != nil {
		share.allowance = sharedAllowance
	}
	for group := range topology.KeyGroups {
		if topology.Owner(group, n.Tasks) == t.index {
			share.groups = append(share.groups, group)
		}
	}
	t.states = append(t.states, share)
	for record := range n.engine.store.StateRecords(saved, share.groups) {
		var unreadable error
		err := n.engine.store.VisitGroups(saved, record, func(group int, data []byte) error {
			if topology.Owner(group, n.Tasks) == t.index {
				unreadable = state.Load(group, data)
			}
			return unreadable
		})
		if unreadable != nil {
			return unusable(n.Name, &n.saved, fmt.Sprintf("cannot read its state %q (%v)", name, err))
		}
		if err := n.reportDamage(err, fmt.Sprintf("some changes to the state %q", name)); err != nil {
			return err
		}
	}
	return nil
}

func (n *node) placement() checkpoint.Placement {
	switch {
	case !n.Spread:
		return checkpoint.PerWorker
	case n.IsSingle():
		return checkpoint.InFirst
	default:
		return checkpoint.ByKey
	}
}

// capture takes the state's changes, on the task's goroutine. The buffer is free again: the previous
// checkpoint was saved before this one began.
func (s *taskState) capture() error {
	if s.oversized++; cap(s.record) <= 4*len(s.record) {
		s.oversized = 0
	} else if s.oversized > oversizedFor {
		s.record, s.oversized = nil, 0
	}
	s.record, s.rewritten = s.record[:0], s.rewritten[:0]
	if s.captures >= rewriteEvery {
		s.credit, s.captures = max(s.credit, s.allowance), 0
	}
	for range s.groups {
		if s.credit <= 0 {
			break
		}
		group := s.groups[s.turn]
		s.turn = (s.turn + 1) % len(s.groups)
		s.credit -= s.appendGroup(group, s.state.AppendAll)
		s.rewritten = append(s.rewritten, group)
	}
	changed := 0
	for _, group := range s.groups {
		changed += s.appendGroup(group, s.state.AppendChanges)
	}
	if s.credit = min(s.credit, 0) + changed/2; changed > 0 {
		s.captures++
	}
	s.lastSize = s.state.Size()
	return nil
}

func (s *taskState) appendGroup(group int, write func(dst []byte, group int) []byte) int {
	start := len(s.record)
	if cap(s.record)-start < start/8 {
		s.record = slices.Grow(s.record, start) // Append grows a large slice by only a quarter.
	}
	s.record = checkpoint.AppendGroup(s.record, group, write)
	return len(s.record) - start
}

// saveStates adds the tasks' captures to the draft.
func (n *node) saveStates(draft *checkpoint.Draft) (states map[string]checkpoint.State, changed bool) {
	blob, size := draft.NewBlob(), 0
	for _, t := range n.bolts {
		size += t.holds.size
		for _, share := range t.states {
			saved := n.states[share.name]
			if len(share.record) > 0 {
				saved.Records, changed = append(slices.Clip(saved.Records), blob.Add(share.record)), true
			}
			if len(share.rewritten) > 0 && len(saved.Records) > 0 {
				saved.Since, changed = slices.Clone(saved.Since), true
				for _, group := range share.rewritten {
					saved.Since[group] = draft.ID
				}
			}
			size += share.lastSize
		}
	}
	if size > 0 || len(n.states) > 0 || n.meters.read()[meterStateSize] > 0 {
		n.meters.get(meterStateSize).Store(int64(size))
	}
	states = map[string]checkpoint.State{}
	for name, saved := range n.states {
		oldest := slices.Min(saved.Since)
		for len(saved.Records) > 0 && saved.Records[0].Checkpoint < oldest {
			saved.Records = saved.Records[1:]
		}
		if len(saved.Records) > 0 {
			states[name] = *saved
		}
	}
	return states, changed
}
