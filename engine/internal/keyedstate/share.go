package keyedstate

import (
	"slices"

	"github.com/downspout-go/downspout/internal/checkpoint"
	"github.com/downspout-go/downspout/topology"
)

const (
	// rewriteEvery makes the rotation move even when little changes, which bounds the number of records.
	rewriteEvery = 4
	// oversizedFor is for how many captures a large buffer is kept. Under load, large and small captures alternate,
	// and fresh memory is dear.
	oversizedFor = 32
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
	record    []byte
	rewritten []int
	size      int
	oversized int // how many captures in a row have used little of record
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

// capture takes the state's changes. It can use the last capture's buffer, since a checkpoint is saved before the
// next one begins.
func (s *share) capture() {
	s.emptyRecord()
	if s.captures >= rewriteEvery {
		s.credit = max(s.credit, s.allowance)
		s.captures = 0
	}
	s.rewritten = s.rewritten[:0]
	for s.credit > 0 && len(s.rewritten) < len(s.groups) {
		group := s.groups[s.turn]
		s.turn = (s.turn + 1) % len(s.groups)
		s.credit -= s.appendGroup(group, s.state.AppendAll)
		s.rewritten = append(s.rewritten, group)
	}
	changed := 0
	for _, group := range s.groups {
		changed += s.appendGroup(group, s.state.AppendChanges)
	}
	// Rewriting half as much as changes keeps the log within about three times the state.
	s.credit = min(s.credit, 0) + changed/2
	if changed > 0 {
		s.captures++
	}
	s.size = s.state.Size() + cap(s.record)
}

func (s *share) emptyRecord() {
	s.oversized++
	if cap(s.record) <= 4*len(s.record) {
		s.oversized = 0
	} else if s.oversized > oversizedFor {
		s.record = nil
		s.oversized = 0
	}
	s.record = s.record[:0]
}

// appendGroup returns the number of bytes that it added to the record.
func (s *share) appendGroup(group int, write func(dst []byte, group int) []byte) int {
	start := len(s.record)
	if cap(s.record)-start < start/8 {
		s.record = slices.Grow(s.record, start) // Append grows a large slice by only a quarter.
	}
	s.record = checkpoint.AppendGroup(s.record, group, write)
	return len(s.record) - start
}
