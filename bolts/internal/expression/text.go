package expression

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"
	digests "hash"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/downspout-go/downspout/tuple"
)

func trim(a []value) value {
	if len(a) > 1 {
		return ofText(strings.Trim(a[0].text, a[1].text))
	}
	return ofText(strings.TrimSpace(a[0].text))
}

// split makes at most limit parts, the last of which is the rest. As in Go, a negative limit is none.
func split(c *compiler, args []operand) operand {
	m := c.machine
	return c.apply(textList, args, []tuple.Type{tuple.String, tuple.String, tuple.Int}, func(a []value) value {
		parts := strings.SplitSeq(a[0].text, a[1].text)
		if len(a) > 2 {
			parts = slices.Values(strings.SplitN(a[0].text, a[1].text, int(a[2].int())))
		}
		start := len(m.items)
		for part := range parts {
			m.items = append(m.items, ofText(part))
		}
		return m.listFrom(start)
	})
}

func join(c *compiler, args []operand) operand {
	m := c.machine
	return c.apply(tuple.String, args, []tuple.Type{textList, tuple.String}, func(a []value) value {
		text := m.text
		for i, item := range m.list(a[0]) {
			if i > 0 && len(a) > 1 {
				text = append(text, a[1].text...)
			}
			text = append(text, item.text...)
		}
		return m.made(text)
	})
}

// indexBy counts characters, as slices do.
func indexBy(index func(text, part string) int) func(*compiler, []operand) operand {
	return func(c *compiler, args []operand) operand {
		if args[0].typ.IsList() {
			return c.refuse("`%s` is a list, and not text; test its items with in", args[0].source)
		}
		return c.apply(tuple.Int, args, texts, func(a []value) value {
			at := index(a[0].text, a[1].text)
			if at > 0 {
				at = utf8.RuneCountInString(a[0].text[:at])
			}
			return ofInt(int64(at))
		})
	}
}

// A formatVerb is a % and what follows it. Widths are bounded, and a verb that it does not capture is refused.
var formatVerb = regexp.MustCompile(`%(?:[-+# 0]*\d{0,3}(?:\.\d{0,3})?([%svqdxXfeg]))?`)

// sprintf gives each value the type of its verb. The format is a constant, so a % in the data stays text.
func sprintf(c *compiler, args []operand) operand {
	m, format := c.machine, c.fixed(args[0], tuple.String).text
	types := []tuple.Type{tuple.String}
	for _, found := range formatVerb.FindAllStringSubmatch(format, -1) {
		switch found[1] {
		case "":
			return c.refuse("the verbs of sprintf are %%s, %%v, %%q, %%d, %%x, %%X, %%f, %%e, %%g and %%%%")
		case "s", "v", "q":
			types = append(types, tuple.String)
		case "d", "x", "X":
			types = append(types, tuple.Int)
		case "f", "e", "g":
			types = append(types, tuple.Float)
		}
	}
	if len(types) != len(args) {
		return c.refuse("the format has %d verbs, for %d values", len(types)-1, len(args)-1)
	}
	for i, o := range args {
		if o.typ == tuple.Bool && types[i] == tuple.String {
			args[i] = c.cast(o, tuple.String)
		}
	}
	values := make([]any, len(args)-1)
	return c.apply(tuple.String, args, types, func(a []value) value {
		for i, v := range a[1:] {
			switch v.kind {
			case tuple.Int:
				values[i] = v.int()
			case tuple.Float:
				values[i] = v.float()
			default:
				values[i] = v.text
			}
		}
		return m.made(fmt.Appendf(m.text, format, values...))
	})
}

// hexDigest gives the first size bytes of the digest of a value's text, in hexadecimal.
func (c *compiler) hexDigest(o operand, digest digests.Hash, size int) operand {
	m, sum := c.machine, make([]byte, 0, digest.Size())
	return c.apply(tuple.String, []operand{c.cast(o, tuple.String)}, texts, func(a []value) value {
		digest.Reset()
		digest.Write(a[0].bytes())
		return m.made(hex.AppendEncode(m.text, digest.Sum(sum)[:size]))
	})
}

func digestBy(newDigest func() digests.Hash) func(*compiler, []operand) operand {
	return func(c *compiler, args []operand) operand {
		digest := newDigest()
		return c.hexDigest(args[0], digest, digest.Size())
	}
}

func toBase64(c *compiler, args []operand) operand {
	m := c.machine
	return c.apply(tuple.String, args, texts, func(a []value) value {
		return m.made(base64.StdEncoding.AppendEncode(m.text, a[0].bytes()))
	})
}

// fromBase64 also takes the form that tokens and URLs have: - and _, and no padding.
func fromBase64(c *compiler, args []operand) operand {
	m := c.machine
	return c.apply(tuple.String, args, texts, func(a []value) value {
		encoding := base64.RawStdEncoding
		if strings.ContainsAny(a[0].text, "-_") {
			encoding = base64.RawURLEncoding
		}
		decoded, err := encoding.AppendDecode(m.text, ofText(strings.TrimRight(a[0].text, "=")).bytes())
		if err != nil {
			return m.fail("%s is not base64", args[0].source)
		}
		return m.made(decoded)
	})
}
