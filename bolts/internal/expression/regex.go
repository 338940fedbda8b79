package expression

import (
	"regexp"

	"github.com/downspout-go/downspout/tuple"
)

func (c *compiler) pattern(o operand) *regexp.Regexp {
	pattern, err := regexp.Compile(c.fixed(o, tuple.String).text)
	if err != nil {
		c.refuse("%v", err)
		return regexp.MustCompile("")
	}
	return pattern
}

// group returns the group that a call asks for, by number or name. By default it is the first, or the whole
// match if the pattern has none.
func (c *compiler) group(pattern *regexp.Regexp, asked []operand) int {
	if len(asked) == 0 {
		return min(1, pattern.NumSubexp())
	}
	var group int
	if isInteger(asked[0].typ) {
		group = int(c.fixed(asked[0], tuple.Int).int())
	} else {
		group = pattern.SubexpIndex(c.fixed(asked[0], tuple.String).text)
	}
	if group < 0 || group > pattern.NumSubexp() {
		c.refuse("the pattern has no group %s", asked[0].source)
		return 0
	}
	return group
}

// matched returns a group of a match, which is null if the group took no part in it.
func matched(text string, match []int, group int) value {
	if match == nil || match[2*group] < 0 {
		return null
	}
	return ofText(text[match[2*group]:match[2*group+1]])
}

func regexExtract(c *compiler, args []operand) operand {
	pattern := c.pattern(args[1])
	group := c.group(pattern, args[2:])
	return c.apply(tuple.String, args[:1], texts, func(a []value) value {
		return matched(a[0].text, pattern.FindStringSubmatchIndex(a[0].text), group)
	})
}

func regexExtractAll(c *compiler, args []operand) operand {
	m, pattern := c.machine, c.pattern(args[1])
	group := c.group(pattern, args[2:])
	return c.apply(textList, args[:1], texts, func(a []value) value {
		start := len(m.items)
		for _, match := range pattern.FindAllStringSubmatchIndex(a[0].text, -1) {
			m.items = append(m.items, matched(a[0].text, match, group))
		}
		return m.listFrom(start)
	})
}

// regexGroups lists every group of the first match.
func regexGroups(c *compiler, args []operand) operand {
	m, pattern := c.machine, c.pattern(args[1])
	return c.apply(textList, args[:1], texts, func(a []value) value {
		match := pattern.FindStringSubmatchIndex(a[0].text)
		if match == nil {
			return null
		}
		start := len(m.items)
		for i := range pattern.NumSubexp() {
			m.items = append(m.items, matched(a[0].text, match, i+1))
		}
		return m.listFrom(start)
	})
}

func regexReplace(c *compiler, args []operand) operand {
	pattern, replace := c.pattern(args[1]), (*regexp.Regexp).ReplaceAllString
	if !args[2].constant {
		replace = (*regexp.Regexp).ReplaceAllLiteralString // A $1 in the data stays text.
	}
	return c.apply(tuple.String, args, texts, func(a []value) value { return ofText(replace(pattern, a[0].text, a[2].text)) })
}
