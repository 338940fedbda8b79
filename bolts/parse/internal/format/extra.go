package format

import (
	"bytes"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/downspout-go/downspout/tuple"
)

// extra makes a JSON object of the keys that no field took, so it is the last value to be asked for.
func extra(r *Record) span {
	object := append(r.room(), '{')
	for _, m := range r.members {
		if m.slot != noSlot && r.isTaken(m.slot) {
			continue
		}
		object = append(tuple.AppendQuoted(object, []byte(m.name)), ':')
		start := len(object)
		object = AppendJSON(object, r.text[m.value.start:m.value.end], m.value.kind)
		if m.value.kind == Literal && r.layout.leadsInto(m.name) {
			object = r.appendUntaken(object[:start], gjson.ParseBytes(object[start:]), m.name)
		}
		object = append(object, ',')
	}
	value := r.made(append(bytes.TrimSuffix(object, []byte(",")), '}'))
	value.kind = Valid
	return value
}

func (r *Record) isTaken(slot int) bool { return r.layout.bound[slot] || r.spans[slot].taken }

// leadsInto reports whether something is wanted from inside the value at path.
func (l *Layout) leadsInto(path string) bool {
	for _, inner := range l.paths {
		if len(inner) > len(path) && inner[len(path)] == '.' && strings.HasPrefix(inner, path) {
			return true
		}
	}
	return false
}

// appendUntaken appends the value at path without what fields took from inside it. A copy left there would get
// past a bolt that masks the field. An array has null in the place of such an item.
func (r *Record) appendUntaken(dst []byte, value gjson.Result, path string) []byte {
	isArray := value.IsArray()
	if !isArray && !value.IsObject() || !r.layout.leadsInto(path) {
		return append(dst, value.Raw...)
	}
	dst = append(dst, value.Raw[0])
	for key, item := range value.ForEach {
		inner := path + "." + key.Str
		if isArray {
			inner += strconv.Itoa(int(key.Num))
		}
		slot, wanted := r.layout.keys[inner]
		switch taken := wanted && r.isTaken(slot); {
		case taken && isArray:
			dst = append(dst, "null,"...)
		case isArray:
			dst = append(r.appendUntaken(dst, item, inner), ',')
		case !taken:
			dst = append(append(dst, key.Raw...), ':')
			dst = append(r.appendUntaken(dst, item, inner), ',')
		}
	}
	if dst = bytes.TrimSuffix(dst, []byte(",")); isArray {
		return append(dst, ']')
	}
	return append(dst, '}')
}
