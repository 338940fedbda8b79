package format

import "github.com/downspout-go/downspout/tuple"

// Parts lists the common fields that follow from each of the others.
var Parts = map[string][]string{
	"request": {"method", "uri", "path", "query", "protocol"},
	"uri":     {"path", "query"},
	"path":    {"uri", "query"},
}

// Map says that a field which has Parts is taken from another key, so that those follow from that key too.
// Call it before BindAs.
func (l *Layout) Map(name, key string) {
	if whole, found := l.Bind(key, true); found {
		if l.wholes == nil {
			l.wholes = map[string]int{}
		}
		l.wholes[name] = whole.Slot
	}
}

// BindAs is Bind for the field called name. A common field keeps its type and its meaning, whatever key it is
// taken from. Unit is that of a request_time which the format has none for, or "".
func (l *Layout) BindAs(name, key string, anyKey bool, unit string) (Value, bool) {
	if part := l.part(name); part != nil && name == key {
		return l.bindPart(name, part), true
	}
	value, found := l.Bind(key, anyKey)
	if !found {
		return value, false
	}
	unknown := describe(key).Type == tuple.String
	if usual := describe(name); name != key && value.Type == tuple.String {
		value.Type, value.Additive = usual.Type, usual.Additive
		value.Listed = value.Listed || usual.Listed
	}
	switch {
	case name == "request_time" && unit != "" && (l.unitless || unknown):
		value.Slot = l.newSlot(from(value.Slot, secondsFrom(unit)))
	case name == "path" && name != key:
		value.Slot = l.newSlot(from(value.Slot, pathOf))
	case name == "host" && name != key:
		value.Slot = l.newSlot(from(value.Slot, hostOf))
	case key == "host" && name != key && l.Open: // Under another name it keeps its port.
		value.Slot = l.keys[key]
		l.bound[value.Slot] = true
	}
	return value, true
}

// bindPart returns a value that follows from a mapped field, unless the line has a key of its name.
func (l *Layout) bindPart(name string, part rule) Value {
	value := describe(name)
	own, keyed := l.keys[name]
	value.Slot = l.newSlot(func(r *Record) span {
		if keyed && r.spans[own].kind > Absent {
			r.spans[own].taken = true
			return r.spans[own]
		}
		return part(r)
	})
	return value
}

// part returns the rule by which the named field follows from one that is mapped, or nil.
func (l *Layout) part(name string) rule {
	request, hasRequest := l.wholes["request"]
	ofRequest := func(i int) rule {
		return from(request, func(_ *Record, text []byte, whole span) span {
			method, uri, protocol := requestParts(text, whole)
			return [...]span{method, uri, protocol}[i]
		})
	}
	var uri rule
	if slot, mapped := l.wholes["uri"]; mapped {
		uri = from(slot, unchanged)
	} else if hasRequest {
		uri = ofRequest(1)
	} else if slot, mapped := l.wholes["path"]; mapped {
		uri = from(slot, unchanged)
	}
	switch {
	case name == "method" && hasRequest:
		return ofRequest(0)
	case name == "protocol" && hasRequest:
		return ofRequest(2)
	case name == "uri":
		return uri
	case name == "path" && uri != nil:
		return from(l.newSlot(uri), pathOf)
	case name == "query" && uri != nil:
		return from(l.newSlot(uri), queryOf)
	}
	return nil
}

func unchanged(_ *Record, _ []byte, whole span) span { return whole }
