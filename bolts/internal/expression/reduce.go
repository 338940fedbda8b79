package expression

import (
	"slices"
	"strconv"

	"github.com/expr-lang/expr/ast"

	"github.com/downspout-go/downspout/tuple"
)

// sum adds up a list's items that are not null, or what its second argument makes of each.
func (c *compiler) sum(arguments []ast.Node) operand {
	var list operand
	switch len(arguments) {
	case 0:
		return c.refuse("write it as sum(list)")
	case 1:
		list = c.listed(c.compile(arguments[0]))
	default:
		list = c.predicate("map", arguments)
	}
	typ := tuple.Float
	switch item := list.typ.Item(); {
	case isInteger(item), item == tuple.Bool:
		typ = tuple.Int
	case item == tuple.Time, item == tuple.IP:
		return c.refuse("a list of %s has no sum", item)
	}
	var total, item value
	held := func(v *value) operand { return operand{typ: typ, eval: func() value { return *v }} }
	m, add := c.machine, c.arithmetic("+", held(&total), held(&item)).eval
	return c.apply(typ, []operand{list}, []tuple.Type{tuple.ListOf(typ)}, func(a []value) value {
		total = value{kind: typ}
		for _, item = range m.list(a[0]) {
			if !item.isNull() {
				total = add()
			}
		}
		return total
	})
}

// sortList puts nulls last. The items of a JSON array are text, so text that is all numbers goes by those.
func sortList(c *compiler, args []operand) operand {
	m, list, sign := c.machine, c.listed(args[0]), 1
	if len(args) > 1 {
		order := c.fixed(args[1], tuple.String).text
		if sign = map[string]int{"asc": 1, "desc": -1}[order]; sign == 0 {
			return c.refuse(`the order is "asc" or "desc"`)
		}
	}
	if list.typ.Item() == tuple.JSON {
		list = c.cast(list, textList)
	}
	return c.apply(list.typ, []operand{list}, []tuple.Type{list.typ}, func(a []value) value {
		sorted := m.ofList(m.list(a[0]))
		items := m.list(sorted)
		allNumbers := list.typ == textList && !slices.ContainsFunc(items, func(v value) bool {
			return !v.isNull() && spelledNumber(v).isNull()
		})
		slices.SortStableFunc(items, func(a, b value) int {
			switch {
			case a.isNull() || b.isNull():
				return compare(ofBool(a.isNull()), ofBool(b.isNull()))
			case allNumbers:
				return sign * compare(spelledNumber(a), spelledNumber(b))
			}
			return sign * compare(a, b)
		})
		return sorted
	})
}

// spelledNumber returns the number that some text is, or null.
func spelledNumber(text value) value {
	if n, err := strconv.ParseInt(text.text, 10, 64); err == nil {
		return ofInt(n)
	}
	if x, err := strconv.ParseFloat(text.text, 64); err == nil {
		return ofFloat(x)
	}
	return null
}

// uniq keeps the first of equal items.
func uniq(c *compiler, args []operand) operand {
	m, list := c.machine, c.listed(args[0])
	return c.apply(list.typ, []operand{list}, []tuple.Type{list.typ}, func(a []value) value {
		seen := map[value]bool{}
		start := len(m.items)
		for _, item := range m.list(a[0]) {
			if !seen[item] {
				seen[item] = true
				m.items = append(m.items, item)
			}
		}
		return m.listFrom(start)
	})
}
