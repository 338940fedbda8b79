package expression

import (
	"fmt"
	"slices"
	"time"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/file"

	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/tuple"
)

// An operand is a compiled part of an expression.
type operand struct {
	eval     func() value
	typ      tuple.Type // tuple.Any for nil
	source   string     // for messages
	constant bool
	words    bool           // it is text, and not a number or the like that nothing has given a type
	additive bool           // see tuple.Field
	zone     *time.Location // in which a time's methods read it; nil is UTC
}

// wordFields are the fields of an access log that are known to be plain text.
var wordFields = []string{"remote_user", "host", "request", "method", "uri", "path", "query", "protocol", "referer", "user_agent"}

type compiler struct {
	*machine
	fields Fields
	key    option.Secret

	read      []int
	variables []variable // the innermost last
	at        ast.Node
	refusal   *file.Error // the first one
}

type variable struct {
	name string
	operand
}

// refuse notes a mistake in the node being compiled, and returns a stand-in so that callers need not check.
func (c *compiler) refuse(format string, args ...any) operand {
	if c.refusal == nil {
		c.refusal = &file.Error{Location: c.at.Location(), Message: fmt.Sprintf(format, args...)}
	}
	return literal(null)
}

func literal(v value) operand {
	return operand{eval: func() value { return v }, typ: v.kind, constant: true, words: v.kind == tuple.String}
}

// fold works out a constant now, so that a mistake in it is refused at start.
func (c *compiler) fold(o operand) operand {
	if !o.constant || c.refusal != nil {
		return o
	}
	v := o.eval()
	if c.err != nil {
		return c.refuse("%v", c.err)
	}
	c.text, c.constants = nil, len(c.items) // What v refers to is never written again.
	o.eval = func() value { return v }
	return o
}

func (c *compiler) compile(node ast.Node) operand {
	outer := c.at
	c.at = node
	o := c.translate(node)
	c.at, o.source = outer, node.String()
	if name, isField := fieldName(node); isField {
		o.source = name
	}
	return o
}

func (c *compiler) compileAll(nodes []ast.Node) []operand {
	operands := make([]operand, len(nodes))
	for i, node := range nodes {
		operands[i] = c.compile(node)
	}
	return operands
}

func (c *compiler) translate(node ast.Node) operand {
	if name, isField := fieldName(node); isField {
		return c.named(name)
	}
	switch node := node.(type) {
	case *ast.NilNode:
		return literal(null)
	case *ast.IdentifierNode:
		if node.Value == "null" {
			return literal(null)
		}
	case *ast.IntegerNode:
		return literal(ofInt(int64(node.Value)))
	case *ast.FloatNode:
		return literal(ofFloat(node.Value))
	case *ast.BoolNode:
		return literal(ofBool(node.Value))
	case *ast.StringNode:
		return literal(ofText(node.Value))
	case *ast.ArrayNode:
		return c.array(c.compileAll(node.Nodes))
	case *ast.MapNode:
		return c.object(node)
	case *ast.PointerNode:
		if node.Name == "" {
			return c.named("#")
		}
	case *ast.UnaryNode:
		return c.unary(node.Operator, c.compile(node.Node))
	case *ast.BinaryNode:
		return c.binary(node)
	case *ast.ConditionalNode:
		return c.choose(c.compile(node.Cond), c.compile(node.Exp1), c.compile(node.Exp2))
	case *ast.VariableDeclaratorNode:
		return c.let(node)
	case *ast.ChainNode: // a?.b is a.b, since a null has null members.
		return c.compile(node.Node)
	case *ast.MemberNode:
		return c.member(c.compile(node.Node), c.compile(node.Property))
	case *ast.SliceNode:
		return c.slice(node)
	case *ast.BuiltinNode:
		return c.call(node.Name, node.Arguments)
	case *ast.CallNode:
		if callee, isName := node.Callee.(*ast.IdentifierNode); isName {
			return c.call(callee.Value, node.Arguments)
		}
		if callee, isMember := node.Callee.(*ast.MemberNode); isMember {
			if name, isName := callee.Property.(*ast.StringNode); isName {
				return c.callMethod(callee.Node, name.Value, node.Arguments)
			}
		}
	}
	return c.refuse("`%s` is not supported here; docs/transforms.md lists what is", node)
}

func (c *compiler) named(name string) operand {
	for _, v := range slices.Backward(c.variables) {
		if v.name == name {
			return v.operand
		}
	}
	column, err := c.fields.Lookup(name)
	if err != nil {
		return c.refuse("%v", err)
	}
	m, field := c.machine, c.fields.Field(column)
	c.read = append(c.read, column)
	return operand{
		eval: func() value { return m.load(m.columns[column], m.row) },
		typ:  field.Type, additive: field.Additive, words: field.Type == tuple.String && slices.Contains(wordFields, name),
	}
}

// with compiles body with a variable like o, and returns where to put the variable's value.
func (c *compiler) with(name string, o operand, body ast.Node) (operand, *value) {
	held := new(value)
	if !o.constant {
		o.eval = func() value { return *held }
	}
	c.variables = append(c.variables, variable{name, o})
	defer func() { c.variables = c.variables[:len(c.variables)-1] }()
	return c.compile(body), held
}

func (c *compiler) let(node *ast.VariableDeclaratorNode) operand {
	bound := c.compile(node.Value)
	result, held := c.with(node.Name, bound, node.Expr)
	body := result.eval
	result.eval = func() value {
		*held = bound.eval()
		return body()
	}
	result.constant = result.constant && bound.constant
	return result
}

func (c *compiler) choose(condition, yes, no operand) operand {
	typ := c.common(yes, no)
	test, a, b := c.as(condition, tuple.Bool).eval, c.cast(yes, typ).eval, c.cast(no, typ).eval
	return operand{typ: typ, words: yes.words || no.words, zone: c.sharedZone(yes, no), eval: func() value {
		if test().isTrue() {
			return a()
		}
		return b()
	}}
}

func (c *compiler) coalesce(first, second operand) operand {
	typ := c.common(first, second)
	a, b := c.cast(first, typ).eval, c.cast(second, typ).eval
	return operand{typ: typ, words: first.words || second.words, zone: c.sharedZone(first, second), eval: func() value {
		if v := a(); !v.isNull() {
			return v
		}
		return b()
	}}
}
