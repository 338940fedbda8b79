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
	for _, field := range commonFields {
		l.offer(field.name, l.key(field.name))
		l.take(field.name, slices.Concat(field.variables, field.keys)...)
	}
	l.offer("http_host", l.key("http_host")).Hidden = true
	l.offer("server_name", l.key("server_name")).Hidden = true
	return l.addCommon().withExtra()
}

func (l *Layout) withExtra() *Layout {
	l.offer(tuple.ExtraField, l.newSlot(extra)).Type = tuple.JSON
	return l
}

// take gives the named value that of the first of keys that a line has.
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
		for _, slot := range slots {
			if value := r.spans[slot]; value.kind > Absent {
				r.spans[slot].taken = true
				return value
			}
		}
		return span{}
	})
}

// slotOf returns the slot of a key that the scanner has not met before.
func (r *Record) slotOf(path string) int {
	const remembered, longest = 1000, 200
	if len(r.seen) < remembered && len(path) <= longest {
		r.seen[path] = true
	}
	if slot, wanted := r.layout.keys[path]; wanted {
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

// extra makes a JSON object of the keys that no field took, so it is the last value to be asked for.
func extra(r *Record) span {
	object := append(r.room(), '{')
	for _, m := range r.members {
		if m.slot != noSlot && (r.layout.bound[m.slot] || r.spans[m.slot].taken) {
			continue
		}
		object = append(tuple.AppendQuoted(object, []byte(m.name)), ':')
		object = append(AppendJSON(object, r.text[m.value.start:m.value.end], m.value.kind), ',')
	}
	if object[len(object)-1] == ',' {
		object = object[:len(object)-1]
	}
	value := r.made(append(object, '}'))
	value.kind = Valid
	return value
}
