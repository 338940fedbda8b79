package expression

import (
	"math"
	"unicode/utf8"

	"github.com/expr-lang/expr/ast"
	"github.com/tidwall/gjson"

	"github.com/downspout-go/downspout/tuple"
)

// listed returns an operand that is used as a list. Text is read as a JSON array.
func (c *compiler) listed(o operand) operand {
	if o.typ.IsList() {
		return o
	}
	return c.as(o, tuple.ListOf(tuple.String))
}

func (c *compiler) array(items []operand) operand {
	typ, constant := c.common(items...), true
	if typ.IsList() {
		return c.refuse("a list cannot hold lists")
	}
	for i, item := range items {
		items[i], constant = c.cast(item, typ), constant && item.constant
	}
	m, values := c.machine, make([]value, len(items))
	return c.fold(operand{typ: tuple.ListOf(typ), constant: constant, eval: func() value {
		for i, item := range items {
			values[i] = item.eval()
		}
		return m.ofList(values)
	}})
}

// member is a list's item, or a part of JSON as text. One that is not there is null.
func (c *compiler) member(owner, property operand) operand {
	m := c.machine
	switch {
	case owner.typ.IsList():
		return c.strict(owner.typ.Item(), owner, c.as(property, tuple.Int), func(list, index value) value {
			items, i := m.list(list), index.int()
			if i < 0 {
				i += int64(len(items))
			}
			if i < 0 || i >= int64(len(items)) {
				return null
			}
			return items[i]
		})
	case !isText(owner.typ) || owner.words && owner.source != "request": // Caddy's request is an object.
		return c.refuse("`%s` is %s, which has no members", owner.source, owner.typ)
	case isInteger(property.typ):
		return c.member(c.listed(owner), property)
	}
	return c.strict(tuple.String, owner, c.as(property, tuple.String), func(object, key value) value {
		return ofJSON(gjson.Get(object.text, gjson.Escape(key.text)))
	})
}

// slice takes part of a list or a JSON array, or of other text by characters.
func (c *compiler) slice(node *ast.SliceNode) operand {
	bound := func(node ast.Node, otherwise int64) operand {
		if node == nil {
			return literal(ofInt(otherwise))
		}
		return c.compile(node)
	}
	m, whole, typ := c.machine, c.compile(node.Node), tuple.String
	if whole.typ.IsList() {
		typ = whole.typ
	}
	mayBeJSON := mayHoldJSON(whole)
	operands := []operand{whole, bound(node.From, 0), bound(node.To, math.MaxInt64)}
	return c.apply(typ, operands, []tuple.Type{typ, tuple.Int, tuple.Int}, func(args []value) value {
		size := m.length(args[0])
		var array gjson.Result
		if mayBeJSON {
			array, _ = structure(args[0].text)
		}
		if array.IsArray() {
			size = countParts(array)
		}
		place := func(index value) int {
			if index.int() < 0 {
				return int(max(index.int()+size, 0))
			}
			return int(min(index.int(), size))
		}
		from := place(args[1])
		to := max(from, place(args[2]))
		if typ.IsList() {
			return m.ofList(m.list(args[0])[from:to])
		}
		if array.IsArray() {
			return m.sliceArray(array, from, to)
		}
		rest := args[0].text[skip(args[0].text, from):]
		return ofText(rest[:skip(rest, to-from)])
	})
}

// skip returns the bytes that the first characters of text take.
func skip(text string, characters int) int {
	for i := range text {
		if characters == 0 {
			return i
		}
		characters--
	}
	return len(text)
}

func (m *machine) length(v value) int64 {
	if v.kind.IsList() {
		return int64(len(m.list(v)))
	}
	return int64(utf8.RuneCountInString(v.text))
}

var predicates = []string{"all", "any", "none", "count", "filter", "map"}

// predicate compiles a function that works out its second argument for each item, #, of its first.
func (c *compiler) predicate(name string, arguments []ast.Node) operand {
	each, isPredicate := arguments[len(arguments)-1].(*ast.PredicateNode)
	if !isPredicate {
		return c.refuse("%s takes a list and a condition, as in %[1]s(upstream_status, # >= 500)", name)
	}
	m, list := c.machine, c.listed(c.compile(arguments[0]))
	body, item := c.with("#", operand{typ: list.typ.Item()}, each.Node)
	typ := map[string]tuple.Type{"filter": list.typ, "map": tuple.ListOf(body.typ), "count": tuple.Int}[name]
	switch {
	case name != "map":
		body = c.as(body, tuple.Bool)
	case body.typ.IsList():
		return c.refuse("a list cannot hold lists")
	}
	if typ == tuple.Any {
		typ = tuple.Bool
	}
	var kept []value
	return operand{typ: typ, additive: list.additive && name == "filter", eval: func() value {
		all := list.eval()
		kept = kept[:0]
		for _, *item = range m.list(all) {
			if result := body.eval(); name == "map" {
				kept = append(kept, result)
			} else if result.isTrue() {
				kept = append(kept, *item)
			}
		}
		switch {
		case name == "all":
			return ofBool(len(kept) == len(m.list(all)))
		case name == "any", name == "none":
			return ofBool((len(kept) > 0) == (name == "any"))
		case name == "count":
			return ofInt(int64(len(kept)))
		case all.isNull():
			return null
		}
		return m.ofList(kept)
	}}
}
