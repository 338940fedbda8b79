// Package format finds named values in log lines.
//
// A format is compiled once into a [Layout]. Its scanner notes where each value is, in a numbered slot of
// a [Record]. Values that follow from others, as the method does from the request line, have rules, which
// run only when the value is asked for.
package format

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/downspout-go/downspout/tuple"
)

// Fit says how well a line fitted a format.
type Fit uint8

// The ways to fit.
const (
	Exact     Fit = iota
	Longer        // the line goes on after the format's last field
	Cut           // the line ends inside the format's last field, which is quoted
	Skipped       // a comment, or a row with nothing in it
	NewHeader     // the names of the columns to come
	Part          // of a line that a container runtime has split; the rest is to come
)

type scanner interface {
	scan(r *Record, line []byte) (Fit, error)
}

// A rule derives a value from others. It returns a span of no kind, or Absent, if it cannot.
type rule func(r *Record) span

// A Value is a field that a format can give. Its type is the one that it has if nothing asks for another.
type Value struct {
	tuple.Field
	Slot   int
	Hidden bool // given only when asked for by name, mostly because it repeats another value
	Listed bool // its text is a list as nginx writes them: a, b : c
}

// A Layout is a compiled format.
type Layout struct {
	Name   string
	Values []Value
	Preset bool // its last field is known to end where it seems to
	Open   bool // its lines name their own values, so any name may be asked for
	JSON   bool // its lines are JSON
	Headed bool // its lines follow a header line
	Binary bool // it reads whole messages that are not text

	newScanner func() scanner
	rules      [][]rule       // by slot
	keys       map[string]int // the slots of keys, for a format that has keys
	paths      []string       // the keys that lead into objects or arrays
	bound      map[int]bool   // the slots that fields are made from
	gathers    bool           // scanners list the line's members, for the extra field
	target     requestTarget  // of a format that may give a request's target under several keys
	dated      *dateAndTime   // of a format that may give the two under keys of their own
	split      *requestSplit  // set if nothing but the request line gives its parts
	wholes     map[string]int // the slots of request, uri and path, where the options take them from other keys
	unitless   bool           // nothing says what unit its request_time is in
}

// Bind returns the named value, for a field to be made from it. If anyKey is set and the format has keys,
// the name may be that of any key.
func (l *Layout) Bind(name string, anyKey bool) (Value, bool) {
	value := l.find(name)
	if value == nil && l.keys != nil && (l.Open || anyKey) {
		value = l.offer(name, l.key(name))
		value.Hidden = true
	}
	if value == nil {
		return Value{Slot: l.newSlot()}, false
	}
	if l.bound == nil {
		l.bound = map[int]bool{}
	}
	l.bound[value.Slot] = true
	l.gathers = l.gathers || name == tuple.ExtraField
	return *value, true
}

// Keyed reports whether a line may lack any of its values.
func (l *Layout) Keyed() bool { return l.keys != nil }

// Watch is Bind for a value that no field is made from, so that its key stays in the extra field. One that the layout
// cannot give has no name.
func (l *Layout) Watch(name string) Value {
	before := maps.Clone(l.bound)
	value, _ := l.BindAs(name, name, false, "")
	l.bound = before
	return value
}

// Names returns those of the values that are given without being asked for.
func (l *Layout) Names() (names []string) {
	for _, value := range l.Values {
		if !value.Hidden {
			names = append(names, value.Name)
		}
	}
	return names
}

func (l *Layout) find(name string) *Value {
	if i := slices.IndexFunc(l.Values, func(v Value) bool { return v.Name == name }); i >= 0 {
		return &l.Values[i]
	}
	return nil
}

func (l *Layout) newSlot(rules ...rule) int {
	l.rules = append(l.rules, rules)
	return len(l.rules) - 1
}

// key returns the slot that the value of a key, or of a dotted path of keys, is put in.
func (l *Layout) key(path string) int {
	if _, known := l.keys[path]; !known {
		l.keys[path] = l.newSlot()
		if strings.Contains(path, ".") {
			l.paths = append(l.paths, path)
		}
	}
	return l.keys[path]
}

// offer names the value in slot, in place of any other of that name. The result is valid until the next offer.
func (l *Layout) offer(name string, slot int) *Value {
	value := l.find(name)
	if value == nil {
		l.Values = append(l.Values, Value{})
		value = &l.Values[len(l.Values)-1]
	}
	*value = describe(name)
	value.Slot = slot
	return value
}

// derive adds a way to get the named value when the line does not hold it.
func (l *Layout) derive(name string, how rule) {
	if l.find(name) == nil {
		l.offer(name, l.newSlot())
	}
	slot := l.find(name).Slot
	l.rules[slot] = append(l.rules[slot], how)
}

// A mismatch is where a line stopped fitting. Its scanner reuses it, and it is put into words only if read.
type mismatch struct {
	line     []byte
	at       int
	expected string
}

func (m *mismatch) set(r *Record, line []byte, at int, expected string) error {
	*m = mismatch{line, min(at, len(line)), expected}
	r.Reached = m.at
	return m
}

func (m *mismatch) Error() string {
	if m.at == len(m.line) {
		return fmt.Sprintf("expected %s, but the line ends", m.expected)
	}
	return fmt.Sprintf("expected %s at byte %d, but found %s", m.expected, m.at+1, tuple.Quote(m.line[m.at:]))
}
