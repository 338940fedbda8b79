package topology

import (
	"container/heap"
	"math"
	"slices"
)

const never = math.MaxInt64

// timers are the saved times at which something is due for a task's keys, in Unix nanoseconds.
type timers struct {
	schedules *State[schedule]
	// queue has an entry for each schedule, at or before the time that it is next due. So a schedule that is put off,
	// as an expiry is with every tuple, costs nothing until its entry comes first.
	queue dueQueue[string]
}

type schedule struct {
	Timers []int64 `json:",omitempty"` // in order
	Expiry int64   `json:",omitempty"`

	Queued int64 `json:"-"` // the time of its entry in the queue, or zero; other entries for its key are stale
}

func (s schedule) due() int64 {
	due := int64(never)
	if s.Expiry != 0 {
		due = s.Expiry
	}
	if len(s.Timers) > 0 {
		due = min(due, s.Timers[0])
	}
	return due
}

func openTimers(task *Task, layout string) (*timers, error) {
	schedules, err := openState[schedule](task, "timers", layout)
	if err != nil {
		return nil, err
	}
	t := &timers{schedules: schedules}
	for key, entry := range schedules.entries {
		t.enqueue(key, &entry.value)
	}
	return t, nil
}

func (t *timers) enqueue(key string, s *schedule) {
	s.Queued = s.due()
	t.queue.push(s.Queued, key)
}

func (t *timers) change(key []byte, edit func(*schedule)) {
	s := t.schedules.Update(key)
	edit(s)
	switch due := s.due(); {
	case due == never:
		t.schedules.Delete(key)
	case s.Queued == 0 || due < s.Queued:
		t.enqueue(string(key), s)
	}
}

func (t *timers) add(key []byte, at int64) {
	t.change(key, func(s *schedule) {
		if i, found := slices.BinarySearch(s.Timers, at); !found {
			s.Timers = slices.Insert(s.Timers, i, at)
		}
	})
}

func (t *timers) remove(key []byte, at int64) {
	t.change(key, func(s *schedule) {
		if i, found := slices.BinarySearch(s.Timers, at); found {
			s.Timers = slices.Delete(s.Timers, i, i+1)
		}
	})
}

func (t *timers) clearTimers(key []byte) { t.change(key, func(s *schedule) { s.Timers = nil }) }

func (t *timers) forget(key []byte) { t.schedules.Delete(key) }

// first returns the key that is due first, or the time never. If isTimer is false, its expiry is due.
func (t *timers) first() (key string, due int64, isTimer bool) {
	for len(t.queue.entries) > 0 {
		first := t.queue.entries[0]
		entry := t.schedules.entries[first.item]
		isCurrent := entry != nil && entry.value.Queued == first.due
		if isCurrent && entry.value.due() == first.due {
			return first.item, first.due, len(entry.value.Timers) > 0 && entry.value.Timers[0] == first.due
		}
		t.queue.pop()
		if isCurrent {
			t.enqueue(first.item, &entry.value)
		}
	}
	return "", never, false
}

// A dueQueue keeps items in order of time, and those of one time in the order in which they were pushed.
type dueQueue[T any] struct {
	entries []dueEntry[T]
	pushed  int64
}

type dueEntry[T any] struct {
	due, turn int64
	item      T
}

func (q *dueQueue[T]) push(due int64, item T) {
	q.pushed++
	q.entries = append(q.entries, dueEntry[T]{due: due, turn: q.pushed, item: item})
	heap.Fix(q, len(q.entries)-1)
}

func (q *dueQueue[T]) pop() { heap.Pop(q) }

func (q *dueQueue[T]) firstDue() int64 {
	if len(q.entries) == 0 {
		return never
	}
	return q.entries[0].due
}

// These methods implement heap.Interface. No entry passes through an interface, which would allocate.

func (q *dueQueue[T]) Len() int      { return len(q.entries) }
func (q *dueQueue[T]) Swap(i, j int) { q.entries[i], q.entries[j] = q.entries[j], q.entries[i] }
func (q *dueQueue[T]) Push(any)      { panic("use push") }

func (q *dueQueue[T]) Less(i, j int) bool {
	a, b := &q.entries[i], &q.entries[j]
	return a.due < b.due || a.due == b.due && a.turn < b.turn
}

func (q *dueQueue[T]) Pop() any {
	q.entries = slices.Delete(q.entries, len(q.entries)-1, len(q.entries))
	return nil
}
