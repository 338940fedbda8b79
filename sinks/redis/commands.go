package redis

import (
	"bytes"
	"strings"

	"github.com/downspout-go/downspout/tuple"
)

// A layout is a batch's frame, with its columns sorted by their part.
type layout struct {
	fields, by []*tuple.Column
	score      *tuple.Column
}

func layoutOf(frame *tuple.Frame) *layout {
	l := new(layout)
	for i, field := range frame.Schema().Fields() {
		switch column := frame.Column(i); {
		case field.Name == scoreColumn:
			l.score = column
		case strings.HasPrefix(field.Name, byColumn):
			l.by = append(l.by, column)
		default:
			l.fields = append(l.fields, column)
		}
	}
	return l
}

type row struct {
	*layout
	index int
}

func (r row) key(start string) string {
	key := []byte(start)
	for i, column := range r.by {
		text := column.AppendText(nil, r.index)
		if i < len(r.by)-1 { // A colon in a value must not make two keys the same.
			text = bytes.ReplaceAll(bytes.ReplaceAll(text, []byte("%"), []byte("%25")), []byte(":"), []byte("%3A"))
			text = append(text, ':')
		}
		key = append(key, text...)
	}
	return string(key)
}

func (r row) text(plain bool) []byte {
	if plain && len(r.fields) == 1 {
		return r.fields[0].AppendText(nil, r.index)
	}
	object := append(make([]byte, 0, 256), '{')
	for i, column := range r.fields {
		if i > 0 {
			object = append(object, ',')
		}
		object = column.AppendJSON(append(tuple.AppendQuoted(object, []byte(column.Field().Name)), ':'), r.index)
	}
	return append(object, '}')
}

// pairs returns the names and values of the fields that have one, and the names of the others.
func (r row) pairs() (pairs, nulls []any) {
	for _, column := range r.fields {
		if name := column.Field().Name; column.IsNull(r.index) {
			nulls = append(nulls, name)
		} else {
			pairs = append(pairs, name, column.AppendText(nil, r.index))
		}
	}
	return pairs, nulls
}

func (r row) scoreValue() float64 {
	if r.score.Type() == tuple.Time {
		return float64(r.score.Time(r.index).UnixMicro()) / 1e6
	}
	return r.score.Floats()[r.index]
}

// commands returns what writes one row.
func (s *Sink) commands(key string, r row) (commands [][]any) {
	add := func(name string, args ...any) { commands = append(commands, append([]any{name, key}, args...)) }
	plain := s.Value != ""
	switch s.Write {
	case String:
		if add("set", r.text(plain)); s.TTL > 0 {
			commands[0] = append(commands[0], "px", s.TTL.Milliseconds())
		}
	case Hash:
		pairs, nulls := r.pairs()
		if pairs != nil {
			add("hset", pairs...)
		}
		if nulls != nil { // An earlier row's values must not show through.
			add("hdel", nulls...)
		}
	case SortedSet:
		if add("zadd", r.scoreValue(), r.text(plain)); s.MaxLen > 0 {
			add("zremrangebyrank", 0, -s.MaxLen-1)
		}
	case Stream:
		pairs, nulls := r.pairs()
		if pairs == nil { // An entry needs a field.
			pairs = []any{nulls[0], ""}
		}
		if s.MaxLen > 0 {
			add("xadd", append([]any{"maxlen", "~", s.MaxLen, "*"}, pairs...)...)
		} else {
			add("xadd", append([]any{"*"}, pairs...)...)
		}
	case Publish:
		if s.Sharded {
			add("spublish", r.text(plain))
		} else {
			add("publish", r.text(plain))
		}
	}
	return commands
}

// expiry returns the command that gives a written key its TTL, or nil if it needs none.
func (s *Sink) expiry(key string) []any {
	if s.TTL <= 0 || s.Write == String {
		return nil
	}
	return []any{"pexpire", key, s.TTL.Milliseconds()}
}
