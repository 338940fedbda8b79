package format

import (
	"maps"
	"slices"

	"github.com/downspout-go/downspout/tuple"
)

// MaxKeys is the most keys that one event may have, at all depths together.
const MaxKeys = 10_000

// noSlot is the slot of a key that nothing is made from.
const noSlot = -1

// A member is a key of the line, with its value.
type member struct {
	name  string
	slot  int
	value span
}

func newKeyed() *Layout { return &Layout{keys: map[string]int{}} }

// open lets any key be a field, and finds the common fields under their usual keys.
func (l *Layout) open() *Layout {
	l.Open = true
	l.unitless = true
	for _, field := range commonFields {
		l.offer(field.name, l.key(field.name))
		l.take(field.name, slices.Concat(field.variables, field.keys)...)
	}
	l.offer("http_host", l.key("http_host")).Hidden = true
	l.offer("server_name", l.key("server_name")).Hidden = true
	l.target = newRequestTarget(l)
	l.dated = &dateAndTime{date: l.key("date"), time: l.key("time")}
	l.addCommon()
	l.remake(hostOf, "host")
	return l.withExtra()
}

func (l *Layout) withExtra() *Layout {
	l.offer(tuple.ExtraField, l.newSlot(extra)).Type = tuple.JSON
	return l
}

// take gives the named value that of the first of keys that a line has something for.
func (l *Layout) take(name string, keys ...string) {
	if len(keys) == 1 && l.find(name) == nil {
		l.offer(name, l.key(keys[0]))
		return
	}
	var slots []int
	for _, key := range keys {
		slots = append(slots, l.key(key))
	}
	l.derive(name, func(r *Record) span {
		var empty span
		for _, slot := range slots {
			value := r.spans[slot]
			if value.kind <= Absent {
				continue
			}
			r.spans[slot].taken = true
			if text := r.text[value.start:value.end]; len(text) > 0 && !IsDash(text) {
				return value
			}
			if empty.kind == Unset {
				empty = value
			}
		}
		return empty
	})
}

// slotOf returns the slot of a key that the scanner has not met before.
func (r *Record) slotOf(path string) int {
	const remembered, longest = 1000, 200
	if len(r.seen) < remembered && len(path) <= longest {
		r.seen[path] = true
	}
	if slot, wanted := r.layout.keys[path]; wanted {
		r.mends = r.mends || r.layout.Open && r.layout.target.concerns(slot)
		return slot
	}
	return noSlot
}

// SeenKeys returns keys that lines have had.
func (r *Record) SeenKeys() []string { return slices.Sorted(maps.Keys(r.seen)) }

// put stores the value of one of the line's own keys.
func (r *Record) put(name string, slot int, value span) {
	if slot != noSlot {
		r.spans[slot] = value
	}
	if r.layout.gathers {
		r.members = append(r.members, member{name, slot, value})
	}
}
