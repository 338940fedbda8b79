package expression

import (
	"crypto/md5" //nolint:gosec // Users match digests that other systems have made.
	"crypto/sha256"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/expr-lang/expr/ast"

	"github.com/downspout-go/downspout/internal/suggest"
	"github.com/downspout-go/downspout/tuple"
)

// A function compiles its calls. Its usage names the arguments, with a ? after those that may be left out,
// and ... after one that may be repeated.
type function struct {
	usage   string
	compile func(c *compiler, args []operand) operand
}

var functions = map[string]function{
	"string": {"value", words(castTo(tuple.String))},
	"int":    {"value", toInt},
	"float":  {"value", castTo(tuple.Float)},
	"bool":   {"value", castTo(tuple.Bool)},
	"date":   {"value, layout?, zone?", date},
	"ip":     {"value", castTo(tuple.IP)},
	"try":    {"value", try},

	"abs":   {"number", abs},
	"ceil":  {"number", rounding(math.Ceil)},
	"floor": {"number", rounding(math.Floor)},
	"round": {"number, places?", rounding(math.Round)},
	"min":   {"a, b", extreme(-1)},
	"max":   {"a, b", extreme(1)},

	"now":      {"", now},
	"duration": {"text", duration},
	"timezone": {"name", timezone},

	"len":         {"value", length},
	"lower":       {"text", words(onText(func(a []value) value { return ofText(strings.ToLower(a[0].text)) }))},
	"upper":       {"text", words(onText(func(a []value) value { return ofText(strings.ToUpper(a[0].text)) }))},
	"trim":        {"text, characters?", onText(trim)},
	"trimPrefix":  {"text, prefix", onText(func(a []value) value { return ofText(strings.TrimPrefix(a[0].text, a[1].text)) })},
	"trimSuffix":  {"text, suffix", onText(func(a []value) value { return ofText(strings.TrimSuffix(a[0].text, a[1].text)) })},
	"replace":     {"text, old, new", onText(func(a []value) value { return ofText(strings.ReplaceAll(a[0].text, a[1].text, a[2].text)) })},
	"split":       {"text, separator, limit?", split},
	"indexOf":     {"text, part", indexBy(strings.Index)},
	"lastIndexOf": {"text, part", indexBy(strings.LastIndex)},
	"sprintf":     {"format, values...", words(sprintf)},

	"sha256":     {"value", words(digestBy(sha256.New))},
	"md5":        {"value", words(digestBy(md5.New))},
	"toBase64":   {"text", words(toBase64)},
	"fromBase64": {"text", fromBase64},

	"toJSON":   {"value", words(toJSON)},
	"fromJSON": {"text", castTo(tuple.JSON)},
	"keys":     {"object", objectParts(true)},
	"values":   {"object", objectParts(false)},

	"join":  {"list, separator?", words(join)},
	"sort":  {"list, order?", sortList},
	"uniq":  {"list", uniq},
	"first": {"list", func(c *compiler, a []operand) operand { return c.member(c.listed(a[0]), literal(ofInt(0))) }},
	"last":  {"list", func(c *compiler, a []operand) operand { return c.member(c.listed(a[0]), literal(ofInt(-1))) }},

	"regex_extract":     {"text, pattern, group?", regexExtract},
	"regex_extract_all": {"text, pattern, group?", regexExtractAll},
	"regex_groups":      {"text, pattern", regexGroups},
	"regex_replace":     {"text, pattern, replacement", regexReplace},

	"query_param":   {"uri, name", queryParam},
	"query_params":  {"uri, name", queryParams},
	"cookie":        {"header, name", cookie},
	"parse_url":     {"url", parseURL},
	"url_host":      {"url", words(urlHost)},
	"url_decode":    {"text", urlDecode},
	"path_template": {"path, templates?", words(pathTemplate)},

	"client_ip":  {"forwarded_for, remote_addr, networks", clientIP},
	"in_network": {"address, networks", inNetwork},
	"mask_ip":    {"address, ipv4_bits?, ipv6_bits?", maskIP},
	"hash":       {"value", words(hash)},
}

func (c *compiler) call(name string, arguments []ast.Node) operand {
	f, exists := functions[name]
	switch {
	case name == "sum":
		return c.sum(arguments)
	case slices.Contains(predicates, name):
		return c.predicate(name, arguments)
	case !exists:
		known := slices.Concat(slices.Sorted(maps.Keys(functions)), predicates, []string{"sum"})
		return c.refuse("there is no function %q; %s", name, suggest.Hint(name, known))
	case !f.takes(len(arguments)):
		return c.refuse("write it as %s(%s)", name, f.usage)
	}
	return f.compile(c, c.compileAll(arguments))
}

// callMethod compiles a call such as time.Format(layout).
func (c *compiler) callMethod(owner ast.Node, name string, arguments []ast.Node) operand {
	method, exists := methods[name]
	switch {
	case !exists:
		return c.refuse("a time has no method %q; %s", name, suggest.Hint(name, slices.Sorted(maps.Keys(methods))))
	case !method.takes(len(arguments)):
		return c.refuse("write it as time.%s(%s)", name, method.usage)
	}
	return method.compile(c, c.compileAll(append([]ast.Node{owner}, arguments...)))
}

func (f function) takes(arguments int) bool {
	named := len(strings.Fields(f.usage))
	if strings.HasSuffix(f.usage, "...") {
		return arguments >= named-1
	}
	return arguments <= named && arguments >= named-strings.Count(f.usage, "?")
}

// apply calls do with the operands as the given types, unless one of them is null.
func (c *compiler) apply(result tuple.Type, operands []operand, types []tuple.Type, do func(args []value) value) operand {
	evals, args, constant := make([]func() value, len(operands)), make([]value, len(operands)), true
	for i, o := range operands {
		evals[i], constant = c.as(o, types[min(i, len(types)-1)]).eval, constant && o.constant
	}
	return c.fold(operand{typ: result, constant: constant, eval: func() value {
		for i, eval := range evals {
			if args[i] = eval(); args[i].isNull() {
				return null
			}
		}
		return do(args)
	}})
}

// texts is apply's types for operands that are all text: the last type stands for the rest.
var texts = []tuple.Type{tuple.String}

var textList = tuple.ListOf(tuple.String)

// fixed returns the value of an operand that must be known at start.
func (c *compiler) fixed(o operand, as tuple.Type) value {
	if !o.constant || o.typ == tuple.Any {
		c.refuse("`%s` must be a constant", o.source)
	}
	if o = c.cast(o, as); c.refusal != nil {
		return null
	}
	return o.eval()
}

// fixedTexts takes one text or a list.
func (c *compiler) fixedTexts(o operand) (all []string) {
	for _, item := range c.list(c.fixed(o, tuple.ListOf(tuple.String))) {
		all = append(all, item.text)
	}
	return all
}

// words marks a function's result as plain text: see operand.words.
func words(compile func(*compiler, []operand) operand) func(*compiler, []operand) operand {
	return func(c *compiler, args []operand) operand {
		o := compile(c, args)
		o.words = true
		return o
	}
}

func onText(do func([]value) value) func(*compiler, []operand) operand {
	return func(c *compiler, args []operand) operand { return c.apply(tuple.String, args, texts, do) }
}

func castTo(typ tuple.Type) func(*compiler, []operand) operand {
	return func(c *compiler, args []operand) operand { return c.cast(args[0], typ) }
}

// toInt drops a fraction, which a cast refuses.
func toInt(c *compiler, args []operand) operand {
	m, o := c.machine, c.scalar(args[0])
	o.words = false
	if o.typ != tuple.Float && o.typ != tuple.String {
		return c.cast(o, tuple.Int)
	}
	return c.apply(tuple.Int, []operand{c.number(o)}, []tuple.Type{tuple.Float}, func(a []value) value {
		switch x := a[0].float(); {
		case a[0].kind == tuple.Int:
			return a[0]
		case math.Abs(x) < 1<<63:
			return ofInt(int64(x))
		default:
			return m.fail("%s: %v is out of range for int", o.source, x)
		}
	})
}

func try(c *compiler, args []operand) operand {
	m, o := c.machine, args[0]
	o.eval = func() value {
		before := m.err
		m.err = nil
		v := args[0].eval()
		if m.err != nil {
			v = null
		}
		m.err = before
		return v
	}
	return o
}

func abs(c *compiler, args []operand) operand {
	return extreme(1)(c, []operand{args[0], c.unary("-", args[0])})
}

func rounding(round func(float64) float64) func(*compiler, []operand) operand {
	return func(c *compiler, args []operand) operand {
		scale := 1.0
		if len(args) > 1 {
			places := c.fixed(args[1], tuple.Int).int()
			if scale = math.Pow10(int(places)); places < 0 || places > 15 {
				return c.refuse("places must be from 0 to 15")
			}
		}
		return c.apply(tuple.Float, args[:1], []tuple.Type{tuple.Float}, func(a []value) value {
			if scaled := a[0].float() * scale; math.Abs(scaled) < 1<<53 {
				return ofFloat(round(scaled)/scale + 0) // Adding zero turns -0 into 0.
			}
			return a[0]
		})
	}
}

func extreme(sign int) func(*compiler, []operand) operand {
	return func(c *compiler, args []operand) operand {
		typ := c.common(c.scalar(args[0]), c.scalar(args[1]))
		if typ == tuple.String {
			typ = tuple.Float
		}
		o := c.apply(typ, args, []tuple.Type{typ}, func(a []value) value {
			if compare(a[1], a[0]) == sign {
				return a[1]
			}
			return a[0]
		})
		o.zone = c.sharedZone(args[0], args[1])
		return o
	}
}

// length counts a list's items, the parts of a JSON array or object, or else characters.
func length(c *compiler, args []operand) operand {
	m, typ, mayBeJSON := c.machine, tuple.String, mayHoldJSON(args[0])
	if args[0].typ.IsList() {
		typ = args[0].typ
	}
	return c.apply(tuple.Int, args, []tuple.Type{typ}, func(a []value) value {
		if mayBeJSON {
			if whole, ok := structure(a[0].text); ok {
				return ofInt(countParts(whole))
			}
		}
		return ofInt(m.length(a[0]))
	})
}
