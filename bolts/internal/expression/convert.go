package expression

import (
	"math"

	"github.com/downspout-go/downspout/tuple"
)

func isNumber(t tuple.Type) bool  { return t == tuple.Int || t == tuple.Uint || t == tuple.Float }
func isInteger(t tuple.Type) bool { return t == tuple.Int || t == tuple.Uint }
func isText(t tuple.Type) bool    { return t == tuple.String || t == tuple.JSON }

// as converts an operand to the type that it is used as, if that goes without saying.
func (c *compiler) as(o operand, to tuple.Type) operand {
	switch from := o.typ; {
	case from == to, from.Item() == tuple.Any && (from == tuple.Any || to.IsList()):
	case isText(from) && (!o.words || o.constant && !to.IsList()):
	case isNumber(from) && isNumber(to):
	case to == tuple.String && from != tuple.Bool && !from.IsList():
	case from.IsList() && to.IsList():
	case from.IsList():
		return c.as(c.scalar(o), to)
	default:
		return c.refuse("`%s` is %s, but is used as %s", o.source, from, to)
	}
	return c.cast(o, to)
}

// cast converts an operand as a column would be: see tuple.Converter.
func (c *compiler) cast(o operand, to tuple.Type) operand {
	result := operand{typ: to, eval: o.eval, source: o.source, constant: o.constant}
	if o.typ == to {
		return o
	}
	if o.typ == tuple.Any || o.typ.Item() == tuple.Any && to.IsList() {
		return result
	}
	if from := o.typ.Item(); from == tuple.Any || !isText(from) && !isText(to.Item()) && (from == tuple.IP) != (to.Item() == tuple.IP) {
		return c.refuse("`%s` is %s, which can never be %s", o.source, o.typ, to)
	}
	m, convert := c.machine, c.conversion(tuple.Field{Type: o.typ, Additive: o.additive}, to)
	result.eval = func() value {
		v, err := convert(o.eval())
		if err != nil {
			return m.fail("%s: %w", o.source, err)
		}
		return v
	}
	return c.fold(result)
}

func (m *machine) conversion(from tuple.Field, to tuple.Type) func(value) (value, error) {
	if from.Type == tuple.String {
		return m.parser(to)
	}
	src, dst := tuple.NewColumn(from), tuple.NewColumn(tuple.Field{Type: to})
	return func(v value) (value, error) {
		src.Truncate(0)
		dst.Truncate(0)
		m.write(src, v)
		if err := m.converter.Convert(dst, src, 0); err != nil {
			return null, err
		}
		return m.own(m.load(dst, 0)), nil
	}
}

// parser is the conversion from text, which most rows need and so skips the source column.
func (m *machine) parser(to tuple.Type) func(value) (value, error) {
	dst, text := tuple.NewColumn(tuple.Field{Type: to}), make([]byte, 0, 64) // TryIPv4 needs spare capacity.
	return func(v value) (value, error) {
		dst.Truncate(0)
		if text = append(text[:0], v.text...); to != tuple.IP || !dst.TryIPv4(text) {
			if err := m.converter.Parse(dst, text); err != nil {
				return null, err
			}
		}
		return m.own(m.load(dst, 0)), nil
	}
}

// own copies what a value borrows from a scratch column, which a predicate's next item would overwrite.
func (m *machine) own(v value) value {
	if v.kind.IsList() {
		for i, item := range m.list(v) {
			m.list(v)[i] = m.own(item)
		}
	} else if v.text != "" {
		v.text = m.made(append(m.text, v.text...)).text
	}
	return v
}

// scalar turns a list into its sum or last item, and JSON into text.
func (c *compiler) scalar(o operand) operand {
	if o.typ.IsList() {
		o = c.cast(o, o.typ.Item())
	}
	if o.typ == tuple.JSON {
		o = c.cast(o, tuple.String)
	}
	return o
}

// number is as for any number. Text is typed as Float, but a large whole number in it keeps every digit, so the
// result is for value.float and compare only.
func (c *compiler) number(o operand) operand {
	if o = c.scalar(o); isNumber(o.typ) {
		return o
	}
	result := c.as(o, tuple.Float)
	if o.typ != tuple.String || c.refusal != nil {
		return result
	}
	m := c.machine
	toInt, toUint, toFloat := m.parser(tuple.Int), m.parser(tuple.Uint), m.parser(tuple.Float)
	result.eval = func() value {
		text := o.eval()
		x, err := toFloat(text)
		if err != nil {
			return m.fail("%s: %w", o.source, err)
		}
		if math.Abs(x.float()) >= 1<<53 {
			if n, err := toInt(text); err == nil {
				return n
			}
			if n, err := toUint(text); err == nil {
				return n
			}
		}
		return x
	}
	return c.fold(result)
}

// common returns the type that holds the values of all the operands, such as the branches of a condition.
func (c *compiler) common(operands ...operand) tuple.Type {
	var widest operand
	for _, o := range operands {
		switch a, b := widest.typ, o.typ; {
		case b == tuple.Any, b.Item() == tuple.Any && a.IsList():
		case a == tuple.Any, a.Item() == tuple.Any && b.IsList():
			widest = o
		case a == b:
			if o.words || breadth(o) > breadth(widest) {
				widest = o
			}
		case isNumber(a) && isNumber(b):
			if breadth(o) > breadth(widest) {
				widest = o
			}
		case a.IsList() != b.IsList() && isNumber(a.Item()) && isNumber(b.Item()):
			widest = operand{typ: c.common(c.scalar(widest), c.scalar(o))}
		case isText(a) && isText(b), isText(a) && widest.words, isText(b) && o.words:
			widest = operand{typ: tuple.String, words: true}
		case isText(a) && isNumber(b), isNumber(a) && isText(b):
			widest = operand{typ: tuple.Float}
		case isText(a):
			widest = o
		case !isText(b):
			c.refuse("`%s` is %s, but `%s` is %s", widest.source, a, o.source, b)
		}
	}
	return widest.typ
}

// breadth ranks numbers by whose type should hold the others: in bytes ?? 0, the 0 takes that of bytes.
func breadth(o operand) int {
	if o.typ == tuple.Int && o.constant && o.eval().int() >= 0 {
		return 0
	}
	return map[tuple.Type]int{tuple.Uint: 1, tuple.Int: 2, tuple.Float: 3}[o.typ]
}

// comparable converts two operands for compare. Text takes the type of what it meets.
func (c *compiler) comparable(a, b operand) (operand, operand) {
	switch a, b = c.scalar(a), c.scalar(b); {
	case a.typ == b.typ:
		return a, b
	case isNumber(a.typ) || isNumber(b.typ):
		return c.number(a), c.number(b)
	case a.typ == tuple.String || a.typ == tuple.Any:
		return c.as(a, b.typ), b
	default:
		return a, c.as(b, a.typ)
	}
}
