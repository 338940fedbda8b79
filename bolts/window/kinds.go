package window

import (
	"cmp"
	"math"

	"github.com/downspout-go/downspout/bolts/internal/keyed"
	"github.com/downspout-go/downspout/topology"
)

// A kind is a way to cut a key's tuples into windows.
type kind interface {
	// place sets the part of each key, to where its row will be looked for.
	place(keys []keyed.Key, times []int64)
	// add puts a row in its windows, unless it is late.
	add(key keyed.Key, row int, time int64, out topology.Output) (inTime bool)
	expire(r keyed.Ref, out topology.Output)
}

// A previewer is a kind whose every record is a whole window, which can therefore be emitted at any time.
type previewer interface {
	emitOne(r keyed.Ref, status string, out topology.Output)
}

func newKind(b *Bolt, w *windows) kind {
	switch {
	case b.Count > 0:
		slide := cmp.Or(b.CountSlide, b.Count)
		return &counted{windows: w, slide: int64(slide), panes: b.Count / slide}
	case b.Gap > 0:
		return &sessions{windows: w, gap: int64(b.Gap)}
	case b.spacing.panes > 1:
		return &sliding{paned{windows: w, grid: b.spacing.newGrid(), panes: b.spacing.panes, lead: 1}}
	default:
		return &tumbling{paned{windows: w, grid: b.spacing.newGrid(), panes: 1}}
	}
}

// paned is what tumbling and sliding windows share. An open pane is one record, whose part is its number.
type paned struct {
	*windows
	grid  grid
	panes int64 // in one window
	lead  int64 // how long before its end a pane is due
}

func (w *paned) place(keys []keyed.Key, times []int64) {
	var pane, start, end int64
	for i, time := range times {
		if time != keyed.NoTime && (time < start || time >= end) {
			pane = w.grid.pane(time)
			start, end = w.grid.start(pane), w.grid.start(pane+1)
		}
		keys[i].Part = pane
	}
}

// find returns zero if the key's pane has closed.
func (w *paned) find(key keyed.Key) keyed.Ref {
	end := w.grid.start(key.Part + 1)
	if end <= w.closed(key) {
		return 0
	}
	if r := w.table.First(key); r != 0 {
		return r
	}
	return w.table.Add(key, end-w.lead, w.blank)
}

func (w *paned) bounds(end int64) (start, nextEnd int64) {
	next := w.grid.pane(end)
	return w.grid.start(next - w.panes), w.grid.start(next + 1)
}

// A tumbling window is one pane.
type tumbling struct{ paned }

func (w *tumbling) add(key keyed.Key, row int, time int64, _ topology.Output) bool {
	r := w.find(key)
	if r != 0 {
		w.observe(w.table, r, row, time)
	}
	return r != 0
}

func (w *tumbling) hasTuples(key keyed.Key, end int64) bool {
	return w.table.First(key.In(w.grid.pane(end-1))) != 0
}

func (w *tumbling) emitOne(r keyed.Ref, status string, out topology.Output) {
	start := w.grid.start(w.table.Part(r))
	w.emit(heading{w.table.KeyBytes(r), start, w.table.Due(r), start, status}, w.gatherOne(r), out)
}

func (w *tumbling) expire(r keyed.Ref, out topology.Output) {
	w.emitOne(r, w.status, out)
	w.remember(w, r, w.table.Due(r))
	w.table.Remove(r)
}

// A sliding window is several panes, so that a row is added only once, however many windows it is in.
// Just before a pane ends it joins its key's closed panes. The first of those is due when the key's next
// window ends, and the others never.
type sliding struct{ paned }

const closedPanes = math.MaxInt64

func (w *sliding) add(key keyed.Key, row int, time int64, _ topology.Output) bool {
	r := w.find(key)
	if r != 0 {
		w.observeIn(r, row, time)
	}
	return r != 0
}

func (w *sliding) hasTuples(key keyed.Key, _ int64) bool {
	return w.table.First(key.In(closedPanes)) != 0
}

func (w *sliding) expire(r keyed.Ref, out topology.Output) {
	table := w.table
	if table.Part(r) != closedPanes {
		w.close(r)
		return
	}
	end := table.Due(r)
	start, nextEnd := w.bounds(end)
	w.emit(heading{table.KeyBytes(r), start, end, start, w.status}, w.gather(r, end), out)
	w.remember(w, r, end)
	nextStart, _ := w.bounds(nextEnd)
	for r != 0 && span(table.Value(r)).first() < nextStart {
		next := table.After(r, r)
		table.Remove(r)
		r = next
	}
	if r != 0 {
		table.SetDue(r, nextEnd)
	}
}

func (w *sliding) close(pane keyed.Ref) {
	table := w.table
	if len(table.Value(pane))-w.head >= minCompacted {
		pane = w.compact(table, pane)
	}
	key := table.KeyOf(pane).In(closedPanes)
	due := int64(keyed.Never)
	if table.First(key) == 0 {
		due = table.Due(pane) + w.lead
	}
	table.Add(key, due, table.Value(pane))
	table.Remove(pane)
}

// A key's open sessions are its records, in order of time. Each is due just after its gap has passed.
type sessions struct {
	*windows
	gap int64
}

func (*sessions) place([]keyed.Key, []int64) {}

func (w *sessions) add(key keyed.Key, row int, time int64, _ topology.Output) bool {
	if time < w.closed(key) {
		return false
	}
	table := w.table
	first := table.First(key)
	r := table.Last(first)
	for r != 0 && span(table.Value(r)).first() > time+w.gap {
		r = table.Before(r, first)
	}
	if r == 0 || span(table.Value(r)).last() < time-w.gap {
		w.observeIn(table.Add(key, time+w.gap+1, w.blank), row, time)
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

func (w *sessions) emitOne(r keyed.Ref, status string, out topology.Output) {
	head := span(w.gatherOne(r))
	w.emit(heading{w.table.KeyBytes(r), head.first(), head.last(), head.last(), status}, head, out)
}

func (w *sessions) expire(r keyed.Ref, out topology.Output) {
	w.emitOne(r, w.status, out)
	w.table.Remove(r)
}

// A key's count window is its records, each a pane of one slide's tuples. They are never due.
type counted struct {
	*windows
	slide int64
	panes int
}

func (*counted) place([]keyed.Key, []int64) {}

func (w *counted) add(key keyed.Key, row int, time int64, out topology.Output) bool {
	table := w.table
	r := table.Last(table.First(key))
	if r == 0 || span(table.Value(r)).tuples() == w.slide {
		r = table.Add(key, keyed.Never, w.blank)
	}
	r = w.observeIn(r, row, time)
	if span(table.Value(r)).tuples() == w.slide {
		if first := table.First(key); w.emitAll(first, out) == w.slide*int64(w.panes) {
			table.Remove(first)
		}
	}
	return true
}

func (w *counted) emitAll(first keyed.Ref, out topology.Output) (tuples int64) {
	head := span(w.gather(first, keyed.Never))
	w.emit(heading{w.table.KeyBytes(first), head.first(), head.last(), head.last(), w.status}, head, out)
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
