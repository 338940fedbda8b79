package window

import (
	"math"

	"github.com/downspout-go/downspout/bolts/internal/keyed"
	"github.com/downspout-go/downspout/topology"
)

// A tumbling window is one record, whose part is its start divided by its size.
type tumbling struct {
	*executor
	size  int64
	early int64 // how long before its end it is due
}

func (w *tumbling) place(keys []keyed.Key, times []int64) {
	var part, start int64
	for i, time := range times {
		if time != keyed.NoTime && (time < start || time >= start+w.size) {
			part = keyed.FloorDiv(time, w.size)
			start = part * w.size
		}
		keys[i].Part = part
	}
}

// find returns zero if the key's window has closed.
func (w *tumbling) find(key keyed.Key) keyed.Ref {
	end := (key.Part + 1) * w.size
	if end <= w.Closed(key) {
		return 0
	}
	if r := w.table.First(key); r != 0 {
		return r
	}
	return w.table.Add(key, end-w.early, w.empty)
}

func (w *tumbling) add(key keyed.Key, row int, time int64, _ topology.Output) bool {
	r := w.find(key)
	if r != 0 {
		w.observe(w.table, r, row, time)
	}
	return r != 0
}

func (w *tumbling) expire(r keyed.Ref, out topology.Output) {
	start := w.table.Part(r) * w.size
	w.emit(r, w.gatherOne(r), start, start+w.size, start, out)
	w.table.Remove(r)
}

// Sliding windows are made of panes, tumbling windows of one slide, so that a row is added only once.
// Just before a pane ends it joins its key's closed panes. The first of those is due when the key's next
// window ends, and the others never.
type sliding struct {
	panes  tumbling
	length int64
}

const closedPanes = math.MaxInt64

func (w *sliding) place(keys []keyed.Key, times []int64) { w.panes.place(keys, times) }

func (w *sliding) add(key keyed.Key, row int, time int64, _ topology.Output) bool {
	r := w.panes.find(key)
	if r != 0 {
		w.panes.observeIn(r, row, time)
	}
	return r != 0
}

func (w *sliding) expire(r keyed.Ref, out topology.Output) {
	e, table, slide := w.panes.executor, w.panes.table, w.panes.size
	if table.Part(r) != closedPanes {
		w.close(r)
		return
	}
	end := table.Due(r)
	start := end - w.length
	e.emit(r, e.gather(r, end), start, end, start, out)
	for r != 0 && span(table.Value(r)).first() < start+slide {
		next := table.After(r, r)
		table.Remove(r)
		r = next
	}
	if r != 0 {
		table.SetDue(r, end+slide)
	}
}

func (w *sliding) close(pane keyed.Ref) {
	e, table := w.panes.executor, w.panes.table
	if len(table.Value(pane))-e.head >= minCompacted {
		pane = e.compact(table, pane)
	}
	key, due := table.KeyOf(pane).In(closedPanes), int64(keyed.Never)
	if table.First(key) == 0 {
		due = (table.Part(pane) + 1) * w.panes.size
	}
	table.Add(key, due, table.Value(pane))
	table.Remove(pane)
}

// A key's open sessions are its records, in order of time. Each is due just after its gap has passed.
type sessions struct {
	*executor
	gap int64
}

func (*sessions) place([]keyed.Key, []int64) {}

func (w *sessions) add(key keyed.Key, row int, time int64, _ topology.Output) bool {
	if time < w.Closed(key) {
		return false
	}
	table := w.table
	first := table.First(key)
	r := table.Last(first)
	for r != 0 && span(table.Value(r)).first() > time+w.gap {
		r = table.Before(r, first)
	}
	if r == 0 || span(table.Value(r)).last() < time-w.gap {
		w.observeIn(table.Add(key, time+w.gap+1, w.empty), row, time)
		return true
	}
	if earlier := table.Before(r, first); earlier != 0 && span(table.Value(earlier)).last() >= time-w.gap {
		r = w.bridge(earlier, r)
	}
	r = w.observeIn(r, row, time)
	table.SetDue(r, span(table.Value(r)).last()+w.gap+1)
	return true
}

// bridge merges two sessions into the larger, so that a long one is not copied again and again.
func (w *sessions) bridge(kept, gone keyed.Ref) keyed.Ref {
	if len(w.table.Value(kept)) < len(w.table.Value(gone)) {
		kept, gone = gone, kept
	}
	w.mergeHeads(w.table.Update(kept), w.table.Value(gone))
	kept = w.extend(w.table, kept, w.table.Value(gone)[w.head:])
	w.table.Remove(gone)
	return kept
}

func (w *sessions) expire(r keyed.Ref, out topology.Output) {
	head := span(w.gatherOne(r))
	w.emit(r, head, head.first(), head.last(), head.last(), out)
	w.table.Remove(r)
}

// A key's count window is its records, each a pane of one slide's tuples. They are never due.
type counted struct {
	*executor
	slide int64
	panes int
}

func (*counted) place([]keyed.Key, []int64) {}

func (w *counted) add(key keyed.Key, row int, time int64, out topology.Output) bool {
	table := w.table
	r := table.Last(table.First(key))
	if r == 0 || span(table.Value(r)).tuples() == w.slide {
		r = table.Add(key, keyed.Never, w.empty)
	}
	if r = w.observeIn(r, row, time); span(table.Value(r)).tuples() == w.slide {
		if first := table.First(key); w.emitAll(first, out) == w.slide*int64(w.panes) {
			table.Remove(first)
		}
	}
	return true
}

func (w *counted) emitAll(first keyed.Ref, out topology.Output) (tuples int64) {
	head := span(w.gather(first, keyed.Never))
	w.emit(first, head, head.first(), head.last(), head.last(), out)
	return head.tuples()
}

func (*counted) expire(keyed.Ref, topology.Output) {}

// finish emits the windows with tuples that no window has had yet.
func (w *counted) finish(out topology.Output) {
	for _, group := range w.table.Groups() {
		records := w.table.Records(group)
		for _, r := range records {
			if span(w.table.Value(r)).tuples() < w.slide {
				w.emitAll(w.table.First(w.table.KeyOf(r)), out)
			}
		}
		for _, r := range records {
			w.table.Remove(r)
		}
	}
}
