// Package expression runs users' expressions over the columns of a frame.
//
// The syntax is that of expr-lang/expr, whose parser reads it. The tree is then typed and turned into closures
// here, since that library's machine boxes every value, fails on a null and wraps on overflow. What has no
// closure is refused at start, so an expression has one meaning. See docs/transforms.md.
package expression

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/parser"

	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/tuple"
)

// Fields are what an expression may read.
type Fields interface {
	// Lookup returns which of the columns holds the named field.
	Lookup(name string) (int, error)
	Field(column int) tuple.Field
}

// FieldsOf returns a schema's fields, for a program that reads a frame's own columns.
func FieldsOf(schema *tuple.Schema) Fields { return schemaFields{schema} }

type schemaFields struct{ *tuple.Schema }

func (s schemaFields) Field(column int) tuple.Field { return s.Fields()[column] }

// A Program is a compiled expression, for use by one goroutine.
type Program struct {
	machine
	result operand
	// Columns are those that it reads.
	Columns []int
}

// Reads returns the names of the fields that source reads, or none if it does not parse.
func Reads(source string) []string {
	tree, err := parser.Parse(source)
	if err != nil {
		return nil
	}
	// Compiling needs the types, which are not known yet.
	var found names
	ast.Walk(&tree.Node, &found)
	return found.read
}

type names struct {
	read  []string
	nodes []ast.Node // of each name
}

// Visit sees children before their parent, which takes back the names that turn out not to be fields.
func (n *names) Visit(node *ast.Node) {
	forget := func(is func(i int) bool) {
		for i := len(n.read) - 1; i >= 0; i-- {
			if is(i) {
				n.read, n.nodes = slices.Delete(n.read, i, i+1), slices.Delete(n.nodes, i, i+1)
			}
		}
	}
	if name, isField := fieldName(*node); isField {
		n.read, n.nodes = append(n.read, name), append(n.nodes, *node)
	}
	switch node := (*node).(type) {
	case *ast.CallNode:
		forget(func(i int) bool { return n.nodes[i] == node.Callee })
	case *ast.VariableDeclaratorNode:
		var inBody names
		ast.Walk(&node.Expr, &inBody)
		forget(func(i int) bool { return n.read[i] == node.Name && slices.Contains(inBody.nodes, n.nodes[i]) })
	}
}

// fieldName recognises a name, and $env["any name"].
func fieldName(node ast.Node) (string, bool) {
	switch node := node.(type) {
	case *ast.IdentifierNode:
		return node.Value, node.Value != "$env" && node.Value != "null"
	case *ast.MemberNode:
		owner, isName := node.Node.(*ast.IdentifierNode)
		if property, isText := node.Property.(*ast.StringNode); isName && isText && owner.Value == "$env" {
			return property.Value, true
		}
	}
	return "", false
}

// Compile returns the program for a value of the given type, or of its own if that is tuple.Any.
// The key is that of the function hash.
func Compile(source string, as tuple.Type, fields Fields, key option.Secret) (*Program, error) {
	return compile(source, fields, key, func(c *compiler, result operand) operand {
		switch {
		case as != tuple.Any:
			return c.cast(result, as)
		case result.typ.Item() == tuple.Any:
			c.refuse("its type cannot be told; set type")
		}
		return result
	})
}

// CompileCondition returns the program for [Program.Holds].
func CompileCondition(source string, fields Fields) (*Program, error) {
	return compile(source, fields, "", func(c *compiler, result operand) operand { return c.as(result, tuple.Bool) })
}

func compile(source string, fields Fields, key option.Secret, finish func(*compiler, operand) operand) (*Program, error) {
	tree, err := parser.Parse(source)
	if err != nil {
		return nil, placed(err, source)
	}
	p := new(Program)
	c := &compiler{machine: &p.machine, fields: fields, key: key, at: tree.Node}
	p.result, p.Columns = finish(c, c.compile(tree.Node)), c.read
	if c.refusal != nil {
		return nil, placed(c.refusal.Bind(tree.Source), source)
	}
	return p, nil
}

// placed puts an error and its place on one line.
func placed(err error, source string) error {
	at, ok := errors.AsType[*file.Error](err)
	if !ok {
		return err
	}
	line := strings.TrimRight(strings.Split(source, "\n")[at.Line-1], "\r")
	return fmt.Errorf("at character %d of `%s`: %s", at.Column+1, line, at.Message)
}

// Field returns the field that holds the program's value.
func (p *Program) Field(name string) tuple.Field {
	return tuple.Field{Name: name, Type: p.result.typ, Additive: p.result.additive}
}

// Append adds the value for one row to dst. If it fails, that is a null.
func (p *Program) Append(dst *tuple.Column, columns []*tuple.Column, row int) error {
	p.begin(columns, row)
	result := p.result.eval()
	if p.err != nil {
		result = null
	}
	p.write(dst, result)
	return p.err
}

// Holds reports whether a condition is true of one row. A null is not.
func (p *Program) Holds(columns []*tuple.Column, row int) (bool, error) {
	p.begin(columns, row)
	return p.result.eval().isTrue() && p.err == nil, p.err
}
