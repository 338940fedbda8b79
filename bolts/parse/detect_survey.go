package parse

import (
	"bytes"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"github.com/downspout-go/downspout/bolts/parse/internal/format"
	"github.com/downspout-go/downspout/tuple"
)

// mostKeys is how many of a sample's keys get a field. The others stay in extra.
const mostKeys = 40

// A survey learns which keys a sample has, and their types.
type survey struct{ common, others []*surveyed }

type surveyed struct {
	key      string
	usual    tuple.Type   // the type that it has unless another is given
	types    []tuple.Type // that all of its values fit, the narrowest first
	misfit   string       // a value that is not of the usual type
	zoneless bool
}

var (
	// A number that is spelt otherwise, as 007 or 1e5 is, is more likely a name. One with more digits may not fit.
	plainNumber = regexp.MustCompile(`^-?(0|[1-9]\d{0,17})(\.\d+)?$`)
	labelKey    = regexp.MustCompile(`(^|_)(id|version|zip|phone)$`)
	// A duration that is whole all through a sample need not stay so.
	durationKey = regexp.MustCompile(`time|duration|latency|elapsed|seconds`)
	timeKey     = regexp.MustCompile(`time|date|stamp|epoch|start|created|when|(^|_)(at|ts|t)$`)
	// unixTime matches those from 2001 to 2096, in seconds, milliseconds, microseconds or nanoseconds.
	unixTime = regexp.MustCompile(`^[1-3]\d{9}((\d{3}){0,3}|\.\d+)$`)
	// A proxy gives one of these for each server that it tried, so one that is single all through a sample need not stay so.
	upstreamKey = regexp.MustCompile(`(^|_)(upstream|ups?)_.*(time|latency|duration|status|code|length)$|^u[rch]t$`)
)

// add notes a common field's value, or all those in extra.
func (s *survey) add(value format.Value, text []byte, p *probe) {
	if value.Name != tuple.ExtraField {
		if k := find(&s.common, value.Name); k != nil && len(text) > 0 && !p.fits(value.Type, text) {
			if value.Name != "request_time" || !isDuration(text) {
				k.misfit = tuple.Quote(text)
			}
		}
		return
	}
	members := json.NewDecoder(bytes.NewReader(text))
	for _, err := members.Token(); err == nil && members.More(); {
		key, _ := members.Token()
		var raw json.RawMessage
		if err = members.Decode(&raw); err == nil {
			s.addOther(key.(string), raw, p)
		}
	}
}

func (s *survey) addOther(key string, raw json.RawMessage, p *probe) {
	text := string(raw)
	_ = json.Unmarshal(raw, &text) // What is not a string stays as it is written.
	if string(raw) == "null" || text == "" || text == "-" {
		return
	}
	k := find(&s.others, key)
	if k == nil {
		return
	}
	if !p.fits(k.usual, []byte(text)) {
		k.misfit = tuple.Quote([]byte(text))
	}
	k.types = slices.DeleteFunc(k.types, func(t tuple.Type) bool {
		switch t {
		case tuple.Bool:
			return text != "true" && text != "false"
		case tuple.JSON:
			return raw[0] != '{' && raw[0] != '['
		case tuple.Time:
			isUnixTime := unixTime.MatchString(text) && timeKey.MatchString(format.FieldName(key))
			return !isUnixTime && !bytes.ContainsRune(raw, ':') || !p.fits(t, []byte(text))
		}
		hasUnit := t == tuple.Float && durationName.MatchString(key) && isDuration([]byte(text))
		return !hasUnit && !isNumbers(t, text)
	})
	k.zoneless = k.zoneless || slices.Contains(k.types, tuple.Time) && p.lacksZone([]byte(text))
}

var listSeparator = regexp.MustCompile(`, | : `)

// isNumbers reports whether text is a number of type t or, if that is a list, several as nginx writes them.
func isNumbers(t tuple.Type, text string) bool {
	items := []string{text}
	if t.IsList() {
		items = listSeparator.Split(text, -1)
	}
	return !slices.ContainsFunc(items, func(item string) bool {
		return item != "-" && (!plainNumber.MatchString(item) || t.Item() == tuple.Int && strings.Contains(item, "."))
	})
}

// find returns the entry for a key, adding it if there is room.
func find(keys *[]*surveyed, key string) *surveyed {
	if i := slices.IndexFunc(*keys, func(k *surveyed) bool { return k.key == key }); i >= 0 {
		return (*keys)[i]
	}
	if len(*keys) == mostKeys {
		return nil
	}
	name := format.FieldName(key)
	k := &surveyed{key: key, usual: format.TypeOf(name), types: []tuple.Type{
		tuple.Bool, tuple.JSON, tuple.Time, tuple.Int, tuple.Float, tuple.ListOf(tuple.Int), tuple.ListOf(tuple.Float),
	}}
	k.types = slices.DeleteFunc(k.types, func(t tuple.Type) bool {
		return labelKey.MatchString(name) || t.Item() == tuple.Int && durationKey.MatchString(name) ||
			(t == tuple.Int || t == tuple.Float) && upstreamKey.MatchString(name)
	})
	*keys = append(*keys, k)
	return k
}

// fields returns a field for each key that was seen, and extra for those that were not.
func (s *survey) fields(d *Detection) (fields []Field) {
	has := func(name string) bool {
		return name == tuple.ExtraField || slices.ContainsFunc(fields, func(f Field) bool { return f.Name == name })
	}
	add := func(k *surveyed, field Field) {
		if k.misfit != "" {
			field.Type = tuple.String
			d.doubt("%s is kept as text, since it has values such as %s that cannot be read as %s.", field.Name, k.misfit, k.usual)
		}
		if field.From = k.key; field.From == field.Name {
			field.From = ""
		}
		fields = append(fields, field)
	}
	for _, k := range s.common {
		add(k, Field{Name: k.key})
	}
	for _, k := range s.others {
		field := Field{Name: format.FieldName(k.key)}
		switch {
		case !has(tuple.TimeField) && slices.Contains(k.types, tuple.Time):
			field.Name = tuple.TimeField
			d.doubt("%q is taken for the time of each row.", k.key)
		case k.usual != tuple.String: // nginx's own variables have their types.
		case len(k.types) > 0:
			field.Type = k.types[0]
		}
		if field.Name != "" && !has(field.Name) {
			add(k, field)
			d.zoneless = d.zoneless || k.zoneless
		}
	}
	return append(fields, Field{Name: tuple.ExtraField})
}
