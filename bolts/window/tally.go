package window

import "github.com/downspout-go/downspout/tuple"

// A tally is an aggregate of fixed size, kept in the head of a window's value: a count, and then a number
// unless the count is all.
type tally struct {
	kind   tallyKind
	source *source
	at     int
}

type tallyKind string

const (
	counting tallyKind = "count"
	summing  tallyKind = "sum"
	least    tallyKind = "min"
	greatest tallyKind = "max"
)

func (t *tally) size() int {
	if t.kind == counting {
		return 8
	}
	return 24
}

func (t *tally) observe(head []byte, row int) {
	switch {
	case t.source.lacks(row):
	case t.kind == counting:
		putInt(head[t.at:], readInt(head[t.at:])+1)
	default:
		t.add(head[t.at:], 1, numberAt(t.source.column, row))
	}
}

func (t *tally) merge(head, other []byte) {
	switch count := readInt(other[t.at:]); {
	case t.kind == counting:
		putInt(head[t.at:], readInt(head[t.at:])+count)
	case count > 0:
		t.add(head[t.at:], count, readNumber(other[t.at+8:]))
	}
}

func (t *tally) add(state []byte, count int64, n number) {
	had, old := readInt(state), readNumber(state[8:])
	putInt(state, had+count)
	switch {
	case t.kind == summing:
		old.plus(n).put(state[8:])
	case had == 0, t.kind == least && n.less(old), t.kind == greatest && old.less(n):
		n.put(state[8:])
	}
}

func (t *tally) result(column *tuple.Column, head []byte, function string) error {
	switch count := readInt(head[t.at:]); {
	case t.kind == counting:
		column.AppendInt(count)
	case count == 0:
		column.AppendNull()
	case function == "avg":
		column.AppendFloat(readNumber(head[t.at+8:]).high / float64(count))
	default:
		return readNumber(head[t.at+8:]).appendTo(column)
	}
	return nil
}
