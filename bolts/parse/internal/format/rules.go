package format

import (
	"bytes"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/downspout-go/downspout/tuple"
)

// A conversion makes a value from text, which is at whole in the record.
type conversion func(r *Record, text []byte, whole span) span

// from returns the rule that makes a value from the text in slot. What is null or absent stays so.
func from(slot int, convert conversion) rule {
	return func(r *Record) span {
		text, whole := r.get(slot)
		if whole.kind < Text {
			return whole
		}
		return convert(r, text, whole)
	}
}

// hide keeps a value that others are made from out of the usual fields, and returns its slot.
func (l *Layout) hide(name string) int {
	value := l.find(name)
	value.Hidden = true
	return value.Slot
}

// drop takes away the name of a value that others are made from, and returns its slot.
func (l *Layout) drop(name string) int {
	slot := l.find(name).Slot
	l.Values = slices.DeleteFunc(l.Values, func(v Value) bool { return v.Name == name })
	return slot
}

// remake passes those of the named values that the layout has through convert.
func (l *Layout) remake(convert conversion, names ...string) {
	for _, name := range l.having(names...) {
		value := l.find(name)
		slot := value.Slot
		value.Slot = l.newSlot(func(r *Record) span {
			text, whole := r.get(slot)
			if r.spans[slot].taken = true; whole.kind < Text {
				return whole
			}
			return convert(r, text, whole)
		})
	}
}

// having returns those of names that the layout has values for.
func (l *Layout) having(names ...string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return l.find(name) == nil })
}

func (l *Layout) retype(t tuple.Type, names ...string) {
	for _, name := range l.having(names...) {
		l.find(name).Type = t
	}
}

// client derives remote_addr and remote_port from address:port. Some servers put no brackets round IPv6.
func (l *Layout) client(slot int) {
	l.derive("remote_addr", from(slot, func(_ *Record, text []byte, whole span) span {
		colon := bytes.LastIndexByte(text, ':')
		switch {
		case colon < 0:
			return whole
		case bytes.HasPrefix(text, []byte("unix:")):
			return null
		case colon > 1 && text[0] == '[':
			return whole.part(1, colon-1)
		}
		return whole.part(0, colon)
	}))
	l.derive("remote_port", from(slot, func(_ *Record, text []byte, whole span) span {
		if colon := bytes.LastIndexByte(text, ':'); colon >= 0 && !bytes.HasPrefix(text, []byte("unix:")) {
			return whole.part(colon+1, len(text))
		}
		return null
	}))
}

// unlessMinusOne reads the -1 that load balancers log for a step that did not happen as null.
func unlessMinusOne(_ *Record, text []byte, whole span) span {
	if string(text) == "-1" {
		return null
	}
	return whole
}

// seconds converts a count of smaller units by moving its decimal point, which is exact.
func seconds(places int) conversion {
	return func(r *Record, text []byte, whole span) span {
		text = bytes.TrimPrefix(text, []byte("+")) // HAProxy's mark for "at least".
		switch {
		case string(text) == "-1" || len(text) == 0:
			return null
		case places == 0, !isDigit(text[len(text)-1]): // One such as 5ms has a unit of its own.
			return whole
		case slices.ContainsFunc(text, func(b byte) bool { return !isDigit(b) }):
			return r.made(append(append(r.room(), text...), 'e', '-', byte('0'+places)))
		case len(text) > places:
			point := len(text) - places
			return r.made(append(append(append(r.room(), text[:point]...), '.'), text[point:]...))
		}
		return r.made(append(append(r.room(), "0.000000000"[:2+places-len(text)]...), text...))
	}
}

// total returns the rule that adds up durations in seconds, to the microsecond. It is null if any is.
func total(slots ...int) rule {
	inSeconds := seconds(6)
	return func(r *Record) span {
		var micros float64
		for _, slot := range slots {
			text, whole := r.get(slot)
			part, err := strconv.ParseFloat(string(text), 64)
			if whole.kind < Text || err != nil {
				return whole
			}
			micros += part * 1e6
		}
		count := r.made(strconv.AppendInt(r.room(), int64(math.Round(micros)), 10))
		return inSeconds(r, r.text[count.start:count.end], count)
	}
}

// unquoted drops a quote from each end that has one.
func unquoted(_ *Record, text []byte, whole span) span {
	rest := bytes.TrimPrefix(text, []byte(`"`))
	start := len(text) - len(rest)
	return whole.part(start, start+len(bytes.TrimSuffix(rest, []byte(`"`))))
}

// FieldName spells a header such as cs(User-Agent) as a field: cs_user_agent.
func FieldName(header string) string {
	words := strings.FieldsFunc(strings.ToLower(header), func(c rune) bool { return !unicode.IsLetter(c) && !unicode.IsDigit(c) })
	return strings.Join(words, "_")
}

// Units are the names of the units that a duration may be logged in, each a thousandth of the one before.
var Units = []string{"s", "ms", "us", "ns"}

// secondsFrom is seconds for one of the Units.
func secondsFrom(unit string) conversion { return seconds(3 * slices.Index(Units, unit)) }
