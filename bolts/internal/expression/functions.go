package expression

import (
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/expr-lang/expr/ast"

	"github.com/downspout-go/downspout/internal/suggest"
	"github.com/downspout-go/downspout/tuple"
)

// A function compiles its calls. Its usage names the arguments, with a ? after those that may be left out.
type function struct {
	usage   string
	compile func(c *compiler, args []operand) operand
}

var functions = map[string]function{
	"string": {"value", words(castTo(tuple.String))},
	"int":    {"value", toInt},
	"float":  {"value", castTo(tuple.Float)},
	"bool":   {"value", castTo(tuple.Bool)},
	"date":   {"value", castTo(tuple.Time)},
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

	"len":        {"value", length},
	"lower":      {"text", words(onText(func(a []value) value { return ofText(strings.ToLower(a[0].text)) }))},
	"upper":      {"text", words(onText(func(a []value) value { return ofText(strings.ToUpper(a[0].text)) }))},
	"trim":       {"text, characters?", onText(trim)},
	"trimPrefix": {"text, prefix", onText(func(a []value) value { return ofText(strings.TrimPrefix(a[0].text, a[1].text)) })},
	"trimSuffix": {"text, suffix", onText(func(a []value) value { return ofText(strings.TrimSuffix(a[0].text, a[1].text)) })},
	"replace":    {"text, old, new", onText(func(a []value) value { return ofText(strings.ReplaceAll(a[0].text, a[1].text, a[2].text)) })},
	"split":      {"text, separator", split},
	"join":       {"list, separator", words(join)},
	"first":      {"list", func(c *compiler, a []operand) operand { return c.member(c.listed(a[0]), literal(ofInt(0))) }},
	"last":       {"list", func(c *compiler, a []operand) operand { return c.member(c.listed(a[0]), literal(ofInt(-1))) }},

	"regex_extract": {"text, pattern", regexExtract},
	"regex_replace": {"text, pattern, replacement", regexReplace},

	"query_param":   {"uri, name", queryParam},
	"url_decode":    {"text", urlDecode},
	"path_template": {"path, templates?", words(pathTemplate)},

	"client_ip":  {"forwarded_for, remote_addr, networks", clientIP},
	"in_network": {"address, networks", inNetwork},
	"mask_ip":    {"address, ipv4_bits?, ipv6_bits?", maskIP},
	"hash":       {"value", words(hash)},
}

func (c *compiler) call(name string, arguments []ast.Node) operand {
	if slices.Contains(predicates, name) {
		return c.predicate(name, arguments)
	}
	f, exists := functions[name]
	if !exists {
		return c.refuse("there is no function %q; %s", name, suggest.Hint(name, append(slices.Sorted(maps.Keys(functions)), predicates...)))
	}
	if most := len(strings.Fields(f.usage)); len(arguments) > most || len(arguments) < most-strings.Count(f.usage, "?") {
		return c.refuse("write it as %s(%s)", name, f.usage)
	}
	return f.compile(c, c.compileAll(arguments))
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
	if o.words = false; o.typ != tuple.Float && o.typ != tuple.String {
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
		return c.apply(typ, args, []tuple.Type{typ}, func(a []value) value {
			if compare(a[1], a[0]) == sign {
				return a[1]
			}
			return a[0]
		})
	}
}

func now(*compiler, []operand) operand {
	return operand{typ: tuple.Time, eval: func() value { return value{word: uint64(time.Now().UnixNano()), kind: tuple.Time} }}
}

func duration(c *compiler, args []operand) operand {
	m := c.machine
	return c.apply(tuple.Float, args, texts, func(a []value) value {
		d, err := time.ParseDuration(a[0].text)
		if err != nil {
			return m.fail("%s is not a duration, such as 500ms or 1h30m", tuple.Quote(a[0].bytes()))
		}
		return ofFloat(d.Seconds())
	})
}

func length(c *compiler, args []operand) operand {
	m, typ := c.machine, tuple.String
	if args[0].typ.IsList() {
		typ = args[0].typ
	}
	return c.apply(tuple.Int, args, []tuple.Type{typ}, func(a []value) value { return ofInt(m.length(a[0])) })
}

func trim(a []value) value {
	if len(a) > 1 {
		return ofText(strings.Trim(a[0].text, a[1].text))
	}
	return ofText(strings.TrimSpace(a[0].text))
}

func split(c *compiler, args []operand) operand {
	m := c.machine
	return c.apply(tuple.ListOf(tuple.String), args, texts, func(a []value) value {
		start := len(m.items)
		for part := range strings.SplitSeq(a[0].text, a[1].text) {
			m.items = append(m.items, ofText(part))
		}
		return m.listFrom(start)
	})
}

func join(c *compiler, args []operand) operand {
	m := c.machine
	return c.apply(tuple.String, args, []tuple.Type{tuple.ListOf(tuple.String), tuple.String}, func(a []value) value {
		text := m.text
		for i, item := range m.list(a[0]) {
			if i > 0 {
				text = append(text, a[1].text...)
			}
			text = append(text, item.text...)
		}
		return m.made(text)
	})
}

func (c *compiler) pattern(o operand) *regexp.Regexp {
	pattern, err := regexp.Compile(c.fixed(o, tuple.String).text)
	if err != nil {
		c.refuse("%v", err)
		return regexp.MustCompile("")
	}
	return pattern
}

// regexExtract gives the first group, or the whole match if there is no group.
func regexExtract(c *compiler, args []operand) operand {
	pattern := c.pattern(args[1])
	return c.apply(tuple.String, args, texts, func(a []value) value {
		found, group := pattern.FindStringSubmatchIndex(a[0].text), 2*min(1, pattern.NumSubexp())
		if found == nil || found[group] < 0 {
			return null
		}
		return ofText(a[0].text[found[group]:found[group+1]])
	})
}

func regexReplace(c *compiler, args []operand) operand {
	pattern, replace := c.pattern(args[1]), (*regexp.Regexp).ReplaceAllString
	if !args[2].constant {
		replace = (*regexp.Regexp).ReplaceAllLiteralString // A $1 in the data stays text.
	}
	return c.apply(tuple.String, args, texts, func(a []value) value { return ofText(replace(pattern, a[0].text, a[2].text)) })
}
