package format

import "errors"

// Kind says what a line holds for a value.
type Kind uint8

// The kinds of value. Those from Text on have bytes.
const (
	Unset   Kind = iota // not in the line, though a rule may yet derive it
	Absent              // not in the line
	Null                // in the line, as nothing
	False               // a truth value that has no text, such as whether the line was cut
	True                // likewise
	Text                // unescaped text
	Literal             // a JSON number, truth value, object or array, as it was written
	Valid               // JSON that needs no mending
)

// A span is a value's place in its record's text. It holds no pointer, so it is cheap to store and clear.
type span struct {
	start, end uint32
	kind       Kind
	taken      bool // a field has it under another name, so it is not an extra key
}

func textAt(start, end int) span { return span{start: uint32(start), end: uint32(end), kind: Text} }

// part returns the text from up to to of s.
func (s span) part(from, to int) span { return textAt(int(s.start)+from, int(s.start)+to) }

var null = span{kind: Null}

// A Record holds the values of one line, by slot. They last until its next Scan.
type Record struct {
	// Reached is how many bytes of the line fitted the format.
	Reached int
	// Unescaped promises that lines have no backslash, which saves looking for one in each.
	Unescaped bool

	layout      *Layout
	scanner     scanner
	spans       []span
	members     []member
	text        []byte // the line, followed by any text that was made from it
	buffer      []byte // holds text once something has been made
	seen        map[string]bool
	header      Header
	offset      int64
	sameMessage bool // as the last line's
	listing     bool // the JSON scanner lists the members
	mends       bool // a line has had one of the keys that requestTarget.mend is for

	// Envelopes are those that the lines are taken out of, from the outside in.
	Envelopes []*Opener
}

// NewRecord returns a record for one goroutine. The layout must not be asked for more values afterwards.
func (l *Layout) NewRecord() *Record {
	return &Record{layout: l, scanner: l.newScanner(), spans: make([]span, len(l.rules)), seen: map[string]bool{}, listing: l.gathers}
}

// Scan finds the values in line. An error is valid until the next Scan, so that trying one format after
// another allocates nothing.
func (r *Record) Scan(line []byte) (Fit, error) {
	r.reset(line)
	fit, err := r.scanner.scan(r, line)
	if err == nil {
		r.mend()
	}
	return fit, err
}

// mend puts right the values that a line has spread over several keys.
func (r *Record) mend() {
	if r.mends {
		r.layout.target.mend(r)
	}
	if r.layout.dated.apart(r) {
		r.layout.dated.join(r)
	}
}

func (r *Record) reset(line []byte) {
	clear(r.spans)
	r.text, r.buffer, r.members, r.Reached = line, r.buffer[:0], r.members[:0], len(line)
}

// Rescan tries harder with a line that Scan has refused, in case a value holds a separator or a quote. It reports
// whether the line has one such reading. An error says that it has several.
func (r *Record) Rescan(line []byte) (bool, error) {
	t, isTemplate := r.scanner.(*templateScanner)
	if !isTemplate {
		return false, nil
	}
	clear(r.spans)
	r.text, r.buffer = line, r.buffer[:0]
	err := t.rescan(r, line)
	if errors.Is(err, errNoReading) {
		return false, nil
	}
	return err == nil, err
}

// Get returns the value in slot. If the line does not hold it, the slot's rules are tried in turn.
func (r *Record) Get(slot int) ([]byte, Kind) {
	s := &r.spans[slot]
	if s.kind != Unset {
		return r.text[s.start:s.end], s.kind
	}
	s.kind = Absent // This stops rules that lead in a circle.
	for _, rule := range r.layout.rules[slot] {
		if value := rule(r); value.kind > Absent {
			*s = value
			return r.text[value.start:value.end], value.kind
		}
	}
	return nil, Absent
}

// Peek is Get for a value that the line holds itself, and is small enough to be inlined.
func (r *Record) Peek(slot int) ([]byte, Kind) {
	s := &r.spans[slot]
	return r.text[s.start:s.end], s.kind
}

func (r *Record) setIfUnset(slot int, value span) {
	if r.spans[slot].kind == Unset {
		r.spans[slot] = value
	}
}

// get is Get for rules: a dash is already null.
func (r *Record) get(slot int) ([]byte, span) {
	if r.spans[slot].kind == Unset {
		r.Get(slot)
	}
	s := r.spans[slot]
	if text := r.text[s.start:s.end]; !IsDash(text) {
		return text, s
	}
	return nil, null
}

// IsDash reports whether text is how servers log a value that they do not have.
func IsDash(text []byte) bool { return len(text) == 1 && text[0] == '-' }

// room returns the buffer to append new text to. Pass the result to made before getting another value.
func (r *Record) room() []byte {
	if len(r.buffer) == 0 {
		r.buffer = append(r.buffer, r.text...)
	}
	return r.buffer
}

// made returns the span of what was appended to room.
func (r *Record) made(buffer []byte) span {
	value := textAt(len(r.buffer), len(buffer))
	r.text, r.buffer = buffer, buffer
	return value
}
