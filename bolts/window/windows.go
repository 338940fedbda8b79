package window

import "github.com/downspout-go/downspout/bolts/internal/keyed"

// windows are the open windows in one table, and what every kind does with them.
type windows struct {
	*writer
	table *keyed.Table
	// closed returns the time before which a key's tuples are late.
	closed func(keyed.Key) int64
	status string // of a window that closes

	blank []byte // the head of a new window
	total []byte // the head of several, merged

	emptyFor int64 // the option empty
	latest   int64 // the latest time of any tuple
	inputEnd int64 // no empty window starts after it
}

func newWindows(table *keyed.Table, w *writer, closed func(keyed.Key) int64, status string) *windows {
	return &windows{
		writer: w, table: table, closed: closed, status: status,
		blank: make([]byte, w.head), total: make([]byte, w.head), latest: keyed.NoTime, inputEnd: keyed.Never,
	}
}

// span is the start of a head, in all but tumbling windows.
type span []byte

func (s span) first() int64  { return readInt(s) }
func (s span) last() int64   { return readInt(s[8:]) }
func (s span) tuples() int64 { return readInt(s[16:]) }

func (s span) include(first, last, tuples int64) {
	if s.tuples() > 0 {
		first, last = min(first, s.first()), max(last, s.last())
	}
	putInt(s, first)
	putInt(s[8:], last)
	putInt(s[16:], s.tuples()+tuples)
}

// observeIn adds a row to a record that has a span.
func (w *windows) observeIn(r keyed.Ref, row int, time int64) keyed.Ref {
	span(w.table.Update(r)).include(time, time, 1)
	return w.observe(w.table, r, row, time)
}

func (w *windows) mergeHeads(head, other []byte) {
	span(head).include(span(other).first(), span(other).last(), span(other).tuples())
	w.mergeTallies(head, other)
}

// gatherOne puts a record's items in the bags, ready for emit, and returns its head.
func (w *windows) gatherOne(r keyed.Ref) []byte {
	w.absorb(w.table.Value(r))
	return w.table.Value(r)
}

// gather does the same for the records from first on that start before a time.
func (w *windows) gather(first keyed.Ref, before int64) []byte {
	clear(w.total)
	for r := first; r != 0 && span(w.table.Value(r)).first() < before; r = w.table.After(r, first) {
		w.mergeHeads(w.total, w.table.Value(r))
		w.absorb(w.table.Value(r))
	}
	return w.total
}
