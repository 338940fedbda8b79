package expression

import (
	"math"
	"math/bits"
	"slices"
	"strings"

	"github.com/expr-lang/expr/ast"

	"github.com/downspout-go/downspout/tuple"
)

func condition(eval func() value) operand { return operand{typ: tuple.Bool, eval: eval} }

func (c *compiler) unary(operator string, o operand) operand {
	if operator == "-" || operator == "+" {
		return c.arithmetic(operator, literal(ofInt(0)), o)
	}
	return not(c.as(o, tuple.Bool))
}

func not(o operand) operand {
	return condition(func() value { return ofBool(!o.eval().isTrue()) })
}

var textTests = map[string]func(text, part string) bool{
	"contains": strings.Contains, "startsWith": strings.HasPrefix, "endsWith": strings.HasSuffix,
}

func (c *compiler) binary(node *ast.BinaryNode) operand {
	left := c.compile(node.Left)
	if node.Operator == "in" {
		return c.in(left, node.Right)
	}
	right := c.compile(node.Right)
	switch node.Operator {
	case "&&", "and":
		a, b := c.as(left, tuple.Bool).eval, c.as(right, tuple.Bool).eval
		return condition(func() value { return ofBool(a().isTrue() && b().isTrue()) })
	case "||", "or":
		a, b := c.as(left, tuple.Bool).eval, c.as(right, tuple.Bool).eval
		return condition(func() value { return ofBool(a().isTrue() || b().isTrue()) })
	case "??":
		return c.coalesce(left, right)
	case "==":
		return c.equal(left, right)
	case "!=":
		return not(c.equal(left, right))
	case "<", "<=", ">", ">=":
		return c.ordered(node.Operator, left, right)
	case "contains", "startsWith", "endsWith":
		if left.typ.IsList() {
			return c.refuse("`%s` is a list; test its items with in, or with any", left.source)
		}
		test := textTests[node.Operator]
		return testBoth(c.as(left, tuple.String), c.as(right, tuple.String), func(a, b value) bool { return test(a.text, b.text) })
	case "matches":
		pattern := c.pattern(right)
		return testBoth(c.as(left, tuple.String), right, func(a, _ value) bool { return pattern.MatchString(a.text) })
	case "..":
		return c.refuse("a range can only follow in")
	default:
		return c.arithmetic(node.Operator, left, right)
	}
}

// testBoth is false if either operand is null.
func testBoth(left, right operand, test func(a, b value) bool) operand {
	l, r := left.eval, right.eval
	return condition(func() value {
		a, b := l(), r()
		return ofBool(!a.isNull() && !b.isNull() && test(a, b))
	})
}

// strict is null if either operand is.
func (c *compiler) strict(typ tuple.Type, left, right operand, apply func(a, b value) value) operand {
	l, r := left.eval, right.eval
	return c.fold(operand{typ: typ, constant: left.constant && right.constant, eval: func() value {
		a, b := l(), r()
		if a.isNull() || b.isNull() {
			return null
		}
		return apply(a, b)
	}})
}

func (c *compiler) equal(left, right operand) operand {
	if left.constant && !right.constant {
		left, right = right, left
	}
	if right.typ == tuple.Any {
		return condition(func() value { return ofBool(left.eval().isNull()) })
	}
	if right.constant && c.refusal == nil && right.eval().text == "-" && left.source != "request" && slices.Contains(wordFields, left.source) {
		return c.refuse(`a "-" in a log is null; compare %s with nil`, left.source)
	}
	if right.typ.IsList() && (left.typ.IsList() || right.constant && mayHoldJSON(left)) {
		return c.refuse("two lists cannot be compared; compare their items")
	}
	if left.typ == right.typ && left.typ != tuple.JSON && left.typ != tuple.Float {
		l, r := left.eval, right.eval
		return condition(func() value { return ofBool(l() == r()) })
	}
	// Each side is held, so that text which does not convert can be unequal without hiding another failure.
	m, heldLeft, heldRight := c.machine, left, right
	var a, b value
	if !left.constant {
		heldLeft.eval = func() value { return a }
	}
	if !right.constant {
		heldRight.eval = func() value { return b }
	}
	l, r := c.comparable(heldLeft, heldRight)
	return condition(func() value {
		a, b = left.eval(), right.eval()
		if a.isNull() || b.isNull() {
			return ofBool(a.isNull() && b.isNull())
		}
		before := m.err
		x, y := l.eval(), r.eval()
		m.err = before
		return ofBool(!x.isNull() && !y.isNull() && compare(x, y) == 0)
	})
}

// ambiguous refuses an operator that would treat "9" and "10" as words when they may be numbers.
func (c *compiler) ambiguous(operator string, a, b operand) {
	if isText(a.typ) && isText(b.typ) && !a.words && !b.words {
		c.refuse("both sides of %s are text that may hold numbers; write float(%s) to use them as numbers, or string(%[2]s) as text", operator, a.source)
	}
}

func (c *compiler) ordered(operator string, left, right operand) operand {
	c.ambiguous(operator, left, right)
	left, right = c.comparable(left, right)
	holds := [3]bool{operator[0] == '<', len(operator) == 2, operator[0] == '>'} // if less, equal or greater
	return testBoth(left, right, func(a, b value) bool { return holds[compare(a, b)+1] })
}

func (c *compiler) in(item operand, among ast.Node) operand {
	if span, isRange := among.(*ast.BinaryNode); isRange && span.Operator == ".." {
		above, below := c.ordered(">=", item, c.compile(span.Left)), c.ordered("<=", item, c.compile(span.Right))
		return condition(func() value { return ofBool(above.eval().isTrue() && below.eval().isTrue()) })
	}
	var sought, candidate value
	held := item
	if !item.constant {
		held.eval = func() value { return sought }
	}
	// The items of a written list are compared one by one, so each is converted at start.
	if written, isWritten := among.(*ast.ArrayNode); isWritten {
		tests := c.compileAll(written.Nodes)
		for i, test := range tests {
			tests[i] = c.equal(held, test)
		}
		return condition(func() value {
			sought = item.eval()
			return ofBool(slices.ContainsFunc(tests, func(test operand) bool { return test.eval().isTrue() }))
		})
	}
	m, list := c.machine, c.searched(c.compile(among))
	test := c.equal(held, operand{typ: list.typ.Item(), source: list.source, eval: func() value { return candidate }})
	return condition(func() value {
		sought = item.eval()
		for _, candidate = range m.list(list.eval()) {
			if test.eval().isTrue() {
				return ofBool(true)
			}
		}
		return ofBool(false)
	})
}

func (c *compiler) arithmetic(operator string, left, right operand) operand {
	m, source := c.machine, c.at.String()
	left, right = c.scalar(left), c.scalar(right)
	switch sums := operator == "+" || operator == "-"; {
	case operator == "+" && (left.words || right.words || isText(left.typ) && isText(right.typ)):
		c.ambiguous(operator, left, right)
		joined := c.strict(tuple.String, c.as(left, tuple.String), c.as(right, tuple.String), func(a, b value) value {
			return m.made(append(append(m.text, a.text...), b.text...))
		})
		joined.words = true
		return joined
	case sums && left.typ == tuple.Time:
		result := c.timeArithmetic(operator, left, right)
		result.zone = left.zone
		return result
	case operator == "%":
		return c.strict(tuple.Int, c.number(left), c.as(right, tuple.Int), m.remainder)
	case (sums || operator == "*") && isInteger(left.typ) && isInteger(right.typ):
		apply := integerOperators[operator]
		return c.strict(tuple.Int, c.as(left, tuple.Int), c.as(right, tuple.Int), func(a, b value) value {
			if n, fits := apply(a.int(), b.int()); fits {
				return ofInt(n)
			}
			return m.fail("%s is out of range for int", source)
		})
	}
	apply := floatOperators[operator]
	return c.strict(tuple.Float, c.number(left), c.number(right), func(a, b value) value {
		if operator == "/" && b.float() == 0 {
			return null // As ordinary as bytes / request_time.
		}
		if x := apply(a.float(), b.float()); !math.IsNaN(x) && !math.IsInf(x, 0) {
			return ofFloat(x)
		}
		return m.fail("%s is not a finite number", source)
	})
}

var integerOperators = map[string]func(a, b int64) (n int64, fits bool){
	"+": func(a, b int64) (int64, bool) { return a + b, (a+b > a) == (b > 0) },
	"-": func(a, b int64) (int64, bool) { return a - b, (a-b < a) == (b > 0) },
	"*": func(a, b int64) (int64, bool) {
		// The signed product fits if its upper half only repeats the sign of the lower.
		high, _ := bits.Mul64(uint64(a), uint64(b))
		return a * b, int64(high)-a>>63&b-b>>63&a == a*b>>63
	},
}

var floatOperators = map[string]func(a, b float64) float64{
	"+":  func(a, b float64) float64 { return a + b },
	"-":  func(a, b float64) float64 { return a - b },
	"*":  func(a, b float64) float64 { return whole(a * b) },
	"/":  func(a, b float64) float64 { return whole(a / b) },
	"**": math.Pow,
	"^":  math.Pow,
}

// whole removes the last bit's error from a whole number: 1.001 seconds are 1001 ms, not 1000.9999999999999.
func whole(x float64) float64 {
	if nearest, size := math.RoundToEven(x), math.Abs(x); size < 1e14 && math.Abs(x-nearest) <= size*0x1p-51 {
		return nearest
	}
	return x
}

func (m *machine) remainder(a, b value) value {
	switch x := a.float(); {
	case b.word == 0:
		return null
	case a.kind == tuple.Uint:
		return ofInt(int64(a.word % uint64(max(b.int(), -b.int()))))
	case a.kind == tuple.Int:
		return ofInt(a.int() % b.int())
	case x == math.Trunc(x) && math.Abs(x) < 1<<63:
		return ofInt(int64(x) % b.int())
	default:
		return m.fail("%% takes whole numbers, not %v", x)
	}
}

// timeArithmetic counts in seconds, as request_time does.
func (c *compiler) timeArithmetic(operator string, left, right operand) operand {
	m, source, apply := c.machine, c.at.String(), integerOperators[operator]
	if right.typ == tuple.Time && operator == "-" {
		return c.strict(tuple.Float, left, right, func(a, b value) value {
			if nanos, fits := apply(a.int(), b.int()); fits {
				return ofFloat(float64(nanos) / 1e9)
			}
			return ofFloat((float64(a.int()) - float64(b.int())) / 1e9)
		})
	}
	return c.strict(tuple.Time, left, c.number(right), func(a, b value) value {
		shift := math.Round(b.float() * 1e9)
		if nanos, fits := apply(a.int(), int64(shift)); fits && math.Abs(shift) < 1<<63 {
			return value{word: uint64(nanos), kind: tuple.Time}
		}
		return m.fail("%s is out of range: times run from 1678 to 2261", source)
	})
}
