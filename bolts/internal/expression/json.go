package expression

import (
	"bytes"
	"slices"
	"strings"

	"github.com/expr-lang/expr/ast"
	"github.com/tidwall/gjson"

	"github.com/downspout-go/downspout/tuple"
)

// mayHoldJSON reports whether an operand is text that may be an array or an object. A key of a JSON line
// that nothing has given a type arrives as text, so only its value tells.
func mayHoldJSON(o operand) bool { return isText(o.typ) && !o.words && o.source != tuple.RawField }

// structure returns text as a JSON array or object, if it is one.
func structure(text string) (parsed gjson.Result, ok bool) {
	if !strings.HasPrefix(text, "[") && !strings.HasPrefix(text, "{") || !gjson.Valid(text) {
		return parsed, false
	}
	return gjson.Parse(text), true
}

// ofJSON returns a part of some JSON as text.
func ofJSON(part gjson.Result) value {
	switch part.Type {
	case gjson.Null:
		return null
	case gjson.String:
		return ofText(part.Str)
	default:
		return ofText(part.Raw)
	}
}

func countParts(whole gjson.Result) (count int64) {
	for range whole.ForEach {
		count++
	}
	return count
}

// sliceArray returns the items from up to to of a JSON array, as another.
func (m *machine) sliceArray(array gjson.Result, from, to int) value {
	text := m.text
	text = append(text, '[')
	for index, item := range array.ForEach {
		if i := int(index.Num); i >= from && i < to {
			text = append(append(text, item.Raw...), ',')
		}
	}
	return m.made(append(bytes.TrimSuffix(text, []byte(",")), ']'))
}

// parts lists an object's keys or its values. It is null for anything else.
func (m *machine) parts(text string, ofKeys bool) value {
	object, ok := structure(text)
	if !ok || !object.IsObject() {
		return null
	}
	start := len(m.items)
	for key, part := range object.ForEach {
		if ofKeys {
			part = key
		}
		m.items = append(m.items, ofJSON(part))
	}
	return m.listFrom(start)
}

func objectParts(ofKeys bool) func(*compiler, []operand) operand {
	return func(c *compiler, args []operand) operand {
		if !isText(args[0].typ) {
			return c.refuse("`%s` is %s, and not an object", args[0].source, args[0].typ)
		}
		m := c.machine
		return c.apply(textList, args, texts, func(a []value) value { return m.parts(a[0].text, ofKeys) })
	}
}

// searched returns what in looks among: a list's items, or an object's keys.
func (c *compiler) searched(o operand) operand {
	if !mayHoldJSON(o) {
		return c.listed(o)
	}
	m := c.machine
	text := c.as(o, tuple.String).eval
	var held value
	items := c.listed(operand{typ: tuple.String, source: o.source, eval: func() value { return held }}).eval
	return operand{typ: textList, source: o.source, eval: func() value {
		held = text()
		if keys := m.parts(held.text, true); !keys.isNull() {
			return keys
		}
		return items()
	}}
}

// encoder returns a function that works out an operand, and gives it as JSON until it is called again.
// Text becomes a JSON string whatever it holds.
func (c *compiler) encoder(o operand) func() []byte {
	m := c.machine
	column := tuple.NewColumn(tuple.Field{Type: o.typ})
	var encoded []byte
	return func() []byte {
		column.Truncate(0)
		m.write(column, o.eval())
		encoded = column.AppendJSON(encoded[:0], 0)
		return encoded
	}
}

func toJSON(c *compiler, args []operand) operand {
	m, encode := c.machine, c.encoder(args[0])
	return operand{typ: tuple.String, eval: func() value {
		encoded := encode() // It may append to m.text, so it goes first.
		return m.made(append(m.text, encoded...))
	}}
}

// object compiles a literal such as {status: status, "user-id": id}.
func (c *compiler) object(node *ast.MapNode) operand {
	var keys [][]byte
	var encoders []func() []byte
	for _, member := range node.Pairs {
		pair := member.(*ast.PairNode)
		key := tuple.AppendQuoted(nil, c.fixed(c.compile(pair.Key), tuple.String).bytes())
		if slices.ContainsFunc(keys, func(other []byte) bool { return bytes.Equal(other, key) }) {
			return c.refuse("the key %s is there twice", key)
		}
		keys = append(keys, key)
		encoders = append(encoders, c.encoder(c.compile(pair.Value)))
	}
	m := c.machine
	var text []byte
	return operand{typ: tuple.JSON, eval: func() value {
		text = append(text[:0], '{')
		for i, encode := range encoders {
			if i > 0 {
				text = append(text, ',')
			}
			text = append(append(text, keys[i]...), ':')
			text = append(text, encode()...)
		}
		text = append(text, '}')
		return value{text: m.made(append(m.text, text...)).text, kind: tuple.JSON}
	}}
}
