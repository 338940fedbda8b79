package format

import (
	"bytes"
	"slices"
)

// A check is what a value of a usual line must pass, besides ending where its step says.
type check uint8

const (
	aNumberStart check = 1 << iota
	aJSONNumber
	aDash
	aUserBeforeTime
	aListOfOne
	anAddressBeforePort
)

// verify takes out of the block the lines whose value fails the step's checks.
func (b *Block) verify(s *step, cuts *Cuts) {
	if s.check == 0 && len(s.after) <= len(s.start) {
		return
	}
	for i, limit := range b.limits[:b.lines] {
		line, from, to := b.text[:limit], int(cuts.From[i]), int(cuts.To[i])
		var passes bool
		switch {
		case from >= to: // It is empty, or the line is out already.
		case len(s.after) > len(s.start) && string(line[to:to+len(s.after)]) != s.after:
		case s.check == aNumberStart:
			passes = startsNumber(line[from])
		case s.check == aJSONNumber:
			passes = isNumber(line[from:to])
		default:
			passes = s.passes(line, from, to)
		}
		if !passes {
			b.limits[i] = 0
		}
	}
}

func (s *step) passes(line []byte, from, to int) bool {
	switch {
	case s.check&aNumberStart != 0 && !startsNumber(line[from]):
		return false
	case s.check&aDash != 0 && !IsDash(line[from:to]):
		return false
	case s.check&aUserBeforeTime != 0 && !isBeforeTime(line, to+len(s.after)):
		return false
	case s.check&anAddressBeforePort != 0:
		return lastColon(line, to) == to
	case s.check&aListOfOne != 0:
		return line[to-1] != ',' && !bytes.HasPrefix(line[to:], []byte(" : "))
	}
	return true
}

// isNumber reports whether the JSON scanner would take all of text for one number.
func isNumber(text []byte) bool {
	if len(text) <= 8 && cap(text) >= 8 {
		const zeros, sixes, highHalves = '0' * lowBits, 6 * lowBits, 0xf0 * lowBits
		digits := (wordAt(text, 0) ^ zeros) << (uint(64-8*len(text)) & 63)
		if (digits|(digits+sixes))&highHalves == 0 {
			return true
		}
	}
	return numberEnd(text, 0) == len(text)
}

// shapeLike implements shaper. A template's usual lines are those in which each value ends at its first stop.
func (t *templateScanner) shapeLike(*Record, []byte) *lineShape {
	if t.loose != nil {
		return nil
	}
	shape := &lineShape{skip: t.skip, prefix: t.prefix.text, truncated: t.truncated}
	for i := range t.captures {
		c := &t.captures[i]
		s := newStep(c.after.text, c.stop)
		if i == len(t.captures)-1 && s.after == "" {
			s.stop = t.separator
		}
		s.slot, s.width, s.kind = c.slot, uint32(c.width), Text
		switch {
		case c.shape == list && s.stop == ' ' && c.width == 0:
			s.check = aListOfOne
		case c.shape == endpoint:
			s.check = anAddressBeforePort
		case !c.simple:
			return nil
		case c.shape == beforeTime:
			s.check = aUserBeforeTime
		}
		if c.numeric {
			s.check |= aNumberStart
		}
		if i > 0 && i == t.ident {
			s.check |= aDash
		}
		shape.steps = append(shape.steps, s)
	}
	return shape
}

// shapeLike implements shaper. Usual JSON has the example's keys in the same order, and only strings and numbers.
func (s *jsonScanner) shapeLike(r *Record, example []byte) *lineShape {
	r.reset(example)
	r.listing = true
	_, err := s.scan(r, example)
	r.listing = r.layout.gathers
	if err != nil || len(r.members) == 0 || r.layout.dated.apart(r) || bytes.IndexByte(example, '\\') >= 0 {
		return nil
	}
	shape := &lineShape{prefix: string(example[:r.members[0].value.start])}
	for i, m := range r.members {
		next := len(example)
		if i+1 < len(r.members) {
			next = int(r.members[i+1].value.start)
		}
		holdsNumber := m.value.kind == Literal && isNumeric[example[m.value.start]]
		if m.value.kind != Text && !holdsNumber || next <= int(m.value.end) {
			return nil
		}
		step := newStep(string(example[m.value.end:next]), example[m.value.end])
		step.name, step.slot, step.kind = m.name, m.slot, m.value.kind
		if holdsNumber {
			step.check = aJSONNumber
		}
		shape.steps = append(shape.steps, step)
	}
	return shape
}

// The parts of a request line that a block finds itself, since nearly every table has them.
const (
	methodPart = iota
	uriPart
	protocolPart
	pathPart
	queryPart
	requestPartCount
)

var requestPartNames = [requestPartCount]string{"method", "uri", "protocol", "path", "query"}

// A requestSplit is the slots of a request line and of its parts.
type requestSplit struct {
	request int
	parts   [requestPartCount]int
}

func (b *Block) requestParts() []Cuts { return b.cuts[len(b.shape.steps)+1:] }

// requestPartOf returns which part of the request line a slot has, or -1, and notes that the part is wanted.
func (b *Block) requestPartOf(slot int) int {
	split := b.record.layout.split
	if split == nil || b.shape.stepOf(split.request) < 0 {
		return -1
	}
	part := slices.Index(split.parts[:], slot)
	b.partsWanted = max(b.partsWanted, part+1)
	return part
}

// splitRequests finds the parts that are wanted. A line whose request lacks any of its three is not usual.
func (b *Block) splitRequests() {
	if b.partsWanted == 0 {
		return
	}
	requests, parts := &b.cuts[b.shape.stepOf(b.record.layout.split.request)], (*[requestPartCount]Cuts)(b.requestParts())
	for i, limit := range b.limits[:b.lines] {
		if limit == 0 {
			continue
		}
		whole := span{start: requests.From[i], end: requests.To[i]}
		method, uri, protocol := requestParts(b.text[whole.start:whole.end], whole)
		if protocol.kind != Text || b.text[uri.start] != '/' {
			b.limits[i] = 0
			continue
		}
		parts[methodPart].set(i, method)
		parts[uriPart].set(i, uri)
		parts[protocolPart].set(i, protocol)
		if b.partsWanted > pathPart {
			mark := uint32(indexNear(b.text[:uri.end], int(uri.start), '?'))
			parts[pathPart].set(i, span{start: uri.start, end: mark})
			parts[queryPart].set(i, span{start: mark + 1, end: uri.end}) // With no mark, it is null.
		}
	}
}

func (c *Cuts) set(line int, value span) { c.From[line], c.To[line] = value.start, value.end }
