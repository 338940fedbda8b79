package format

import (
	"math/bits"
	"slices"
)

// A Block reads many lines at once, if they are usual: each has the same fixed text between its values, and nothing
// that calls for a second look. It takes one value from all of the lines before it goes on to the next, so that the
// processor works on several lines at a time. Any other line is left to [Record.Scan], which would read a usual one
// just as the block does.
type Block struct {
	record *Record
	shape  *lineShape
	// cuts has one for each step, with one more for the ends of the lines, and then one for each of the parts.
	cuts []Cuts
	// partsWanted is how many of the parts are found, counted from the first.
	partsWanted int

	text           []byte
	lines          int
	starts, limits Places
}

// Cuts say where one value is in each line of a block. A value that ends before it begins is null.
type Cuts struct {
	From, To Places
	Kind     Kind
}

// A lineShape is what usual lines have in common.
type lineShape struct {
	// skip, if set, returns where a line's own text starts.
	skip   func(line []byte) int
	prefix string
	steps  []step
	// truncated is the slot that says whether a line was cut, or zero.
	truncated int
}

// A shaper is a scanner that has usual lines.
type shaper interface {
	// shapeLike returns the shape of lines like the example, or nil if they cannot be read in blocks.
	shapeLike(r *Record, example []byte) *lineShape
}

// NewBlock returns a block for the record's format, or nil if that has no usual lines. The two share one goroutine.
func (r *Record) NewBlock() *Block {
	if _, ok := r.scanner.(shaper); !ok {
		return nil
	}
	return &Block{record: r}
}

// Learn takes a line as the example of usual ones, and reports whether there can be any.
func (b *Block) Learn(example []byte) bool {
	b.shape = b.record.scanner.(shaper).shapeLike(b.record, example)
	b.partsWanted = 0
	if b.shape == nil {
		return false
	}
	b.cuts = slices.Grow(b.cuts[:0], len(b.shape.steps)+1+requestPartCount)
	b.cuts = b.cuts[:len(b.shape.steps)+1+requestPartCount]
	for i := range b.cuts {
		b.cuts[i].Kind = Text
	}
	for i, s := range b.shape.steps {
		b.cuts[i].Kind = s.kind
	}
	return true
}

// Cuts returns where Scan puts the values of a slot, until the next Learn. If it returns nil, the values are to be
// had only from the record, after Load.
func (b *Block) Cuts(slot int) *Cuts {
	if b.record.mends && (slot == b.record.layout.target.uri || b.record.layout.target.concerns(slot)) {
		return nil
	}
	if i := b.shape.stepOf(slot); i >= 0 {
		return &b.cuts[i]
	}
	if i := b.requestPartOf(slot); i >= 0 {
		return &b.requestParts()[i]
	}
	return nil
}

// stepOf returns the last step that has a slot's value, or -1.
func (s *lineShape) stepOf(slot int) int {
	for i, step := range slices.Backward(s.steps) {
		if step.slot == slot {
			return i
		}
	}
	return -1
}

// Scan reads up to BlockLines lines of text, which begin at start and end at ends. It returns a bit for each usual one.
func (b *Block) Scan(text []byte, start uint32, ends []uint32) (usual uint64) {
	b.text = text
	b.lines = len(ends)
	for b.lines > 0 && int(ends[b.lines-1])+overreach > cap(text) {
		b.lines--
	}
	if b.lines == 0 {
		return 0
	}
	b.starts[0] = start
	copy(b.starts[1:], ends[:b.lines])
	copy(b.limits[:], ends[:b.lines])
	b.excludeSpecial(ends[:b.lines])
	b.skipPrefix()
	for i := range b.shape.steps {
		s, cuts := &b.shape.steps[i], &b.cuts[i]
		cutAll(text, s, b.lines, &cuts.From, &b.limits, &cuts.To, &b.cuts[i+1].From)
		b.verify(s, cuts)
	}
	b.splitRequests()
	reached := &b.cuts[len(b.shape.steps)].From
	for i, limit := range b.limits[:b.lines] {
		if limit != 0 && reached[i] == limit {
			usual |= 1 << (i % BlockLines)
		}
	}
	return usual
}

// excludeSpecial takes out of the block the lines that have an escape, and the messages of several lines.
func (b *Block) excludeSpecial(ends []uint32) {
	for line := 0; line < len(ends); line++ {
		rest := b.text[b.starts[line]:ends[len(ends)-1]]
		at := indexSpecial(rest)
		if at == len(rest) {
			return
		}
		line, _ = slices.BinarySearch(ends, b.starts[line]+uint32(at)+1)
		b.limits[line] = 0
	}
}

// IsBare reports whether a message needs no trimming, and starts as no compressed or binary message and no marked
// dead letter does.
func IsBare(message []byte) bool {
	return len(message) > 0 && message[0]-')' <= '~'-')' && message[len(message)-1] > '\r'
}

// skipPrefix finds where the first values begin.
func (b *Block) skipPrefix() {
	prefix, from := newLiteral(b.shape.prefix), &b.cuts[0].From
	for i, start := range b.starts[:b.lines] {
		line := b.text[:b.limits[i]]
		isBare := int(start) < len(line) && IsBare(line[start:])
		if isBare && b.shape.skip != nil {
			start += uint32(b.shape.skip(line[start:]))
		}
		from[i] = start + uint32(len(prefix.text))
		if !isBare || prefix.text != "" && !prefix.at(line, int(start)) {
			b.limits[i] = 0
		}
	}
}

// Load puts a usual line of the last Scan into the record, as if that had scanned it.
func (b *Block) Load(line int) {
	r, start := b.record, b.starts[line]
	r.reset(b.text[start:b.limits[line]])
	for i := range b.shape.steps {
		s, cuts := &b.shape.steps[i], &b.cuts[i]
		r.put(s.name, s.slot, span{start: cuts.From[line] - start, end: cuts.To[line] - start, kind: s.kind})
	}
	if b.shape.truncated > 0 {
		r.spans[b.shape.truncated].kind = False
	}
	r.mend()
}

// Stretch returns how many lines from the first on are usual, given the bits of a Scan.
func Stretch(usual uint64, first int) int { return bits.TrailingZeros64(^(usual >> first)) }
