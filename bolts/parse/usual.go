package parse

import (
	"math/bits"

	"github.com/downspout-go/downspout/bolts/parse/internal/format"
	"github.com/downspout-go/downspout/tuple"
)

const (
	// fewestLines is how many it takes for a block to be quicker than reading them one by one.
	fewestLines = 8
	// restingBlocks is how many blocks' worth of lines are read one by one after a block of which most were not usual.
	restingBlocks = 32
)

// A blockReader fills a reader's columns one after the other, from lines that have the format's usual shape.
type blockReader struct {
	*reader
	block *format.Block
	// learnt says that the block has a shape, by which the targets are divided into byColumn and byRow.
	learnt   bool
	resting  int
	byColumn []cutTarget
	byRow    []*target

	text []byte
}

type cutTarget struct {
	*target
	cuts *format.Cuts
}

// newBlockReader returns nil if the reader's format has no usual lines.
func newBlockReader(r *reader) *blockReader {
	block := r.record.NewBlock()
	if block == nil {
		return nil
	}
	return &blockReader{reader: r, block: block}
}

// scan returns a bit for each usual line of those that begin at start and end at ends.
func (b *blockReader) scan(text []byte, start uint32, ends []uint32) (usual uint64) {
	if len(ends) < fewestLines {
		return 0
	}
	if b.resting > 0 {
		b.resting--
		return 0
	}
	if b.learnt || b.learn(text[start:ends[0]]) {
		b.text = text
		usual = b.block.Scan(text, start, ends)
	}
	if bits.OnesCount64(usual) < len(ends)/2 {
		b.resting = restingBlocks
		b.learnt = false
	}
	return usual
}

func (b *blockReader) learn(example []byte) bool {
	if !b.block.Learn(example) {
		return false
	}
	b.byColumn, b.byRow = b.byColumn[:0], b.byRow[:0]
	for _, t := range b.targets {
		if cuts := b.block.Cuts(t.slot); cuts != nil {
			b.byColumn = append(b.byColumn, cutTarget{t, cuts})
		} else {
			b.byRow = append(b.byRow, t)
		}
	}
	b.learnt = true
	return true
}

// fillLines appends the usual lines from first up to end, of which the first is in row. It returns how many it could.
// If that is not all, the columns may have further values, for the caller to take back.
func (b *blockReader) fillLines(first, end int, in *tuple.Frame, row int) int {
	for _, t := range b.byColumn {
		end = first + b.fillColumn(t.target, t.cuts.From[first:end], t.cuts.To[first:end], t.cuts.Kind)
	}
	if len(b.byRow)+len(b.required) == 0 {
		b.rows += end - first
		return end - first
	}
	for i := range end - first {
		b.block.Load(first + i)
		if b.fillTargets(b.byRow, in, row+i) != nil {
			return i
		}
	}
	return end - first
}

// fillColumn appends values until one does not fit, and returns how many did.
func (b *blockReader) fillColumn(t *target, from, to []uint32, kind format.Kind) int {
	if t.form == asText {
		t.column.AppendCuts(b.text, from, to)
		return len(from)
	}
	text, column := b.text, t.column
	// After a value that the short cut does not take, it is tried again only if it has taken some.
	tries := t.form == asInteger || t.form == asAddress || t.form == asScalar
	for i := 0; i < len(from); i++ {
		if tries {
			taken := b.converter.TryCuts(column, text, from[i:], to[i:])
			tries = taken > 0 || i == 0
			i += taken
			if i == len(from) {
				break
			}
		}
		if from[i] > to[i] {
			column.AppendNull()
			continue
		}
		value := text[from[i]:to[i]]
		switch {
		case t.form == asInteger && column.TryDigits(value):
		case t.form == asAddress && column.TryIPv4(value):
		case t.form == asClient && format.IsPlainAddress(value) && column.TryShortText(value):
		case t.form == asScalar && b.converter.Parse(column, value) == nil:
		case b.fillOne(t, value, kind, nil, 0) != nil:
			return i
		}
	}
	return len(from)
}
