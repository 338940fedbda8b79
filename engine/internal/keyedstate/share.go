package keyedstate

import "github.com/downspout-go/downspout/topology"

const (
	// rewriteEvery makes the rotation move even when little changes, which bounds the number of records.
	rewriteEvery = 4
	// sharedAllowance keeps a small state in few records, each of which costs a takeover one request.
	sharedAllowance = 256 << 10
)

// A share is one task's part of one state.
type share struct {
	name   string
	state  topology.KeyedState
	groups []int // those that the task owns

	turn      int // the next of groups to be rewritten
	credit    int // the bytes that may be spent on rewriting
	allowance int // the credit that comes every rewriteEvery captures
	captures  int

	// What the last capture found.
	pages     pages
	rewritten []int
	size      int
}

func newShare(name string, state topology.KeyedState, task, tasks int, shared bool) *share {
	s := &share{name: name, state: state, allowance: 1}
	if shared {
		s.allowance = sharedAllowance
	}
	for group := range topology.KeyGroups {
		if topology.Owner(group, tasks) == task {
			s.groups = append(s.groups, group)
		}
	}
	return s
}

// capture takes the state's changes. It can use the last capture's pages, since a checkpoint is saved before the
// next one begins.
func (s *share) capture() {
	s.pages.empty()
	if s.captures >= rewriteEvery {
		s.credit = max(s.credit, s.allowance)
		s.captures = 0
	}
	s.rewritten = s.rewritten[:0]
	for s.credit > 0 && len(s.rewritten) < len(s.groups) {
		group := s.groups[s.turn]
		s.turn = (s.turn + 1) % len(s.groups)
		s.credit -= s.pages.appendGroup(group, s.state.AppendAll)
		s.rewritten = append(s.rewritten, group)
	}
	changed := 0
	for _, group := range s.groups {
		changed += s.pages.appendGroup(group, s.state.AppendChanges)
	}
	// Rewriting half as much as changes keeps the log within about three times the state.
	s.credit = min(s.credit, 0) + changed/2
	if changed > 0 {
		s.captures++
	}
	s.size = s.state.Size() + s.pages.footprint()
}
