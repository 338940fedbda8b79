package expression

import (
	"bytes"
	"encoding/hex"
	"iter"
	"regexp"
	"slices"
	"strings"

	"github.com/downspout-go/downspout/tuple"
)

// unescape decodes as a browser does: a % that starts no escape stays, where net/url would give up.
func (m *machine) unescape(text string, plusIsSpace bool) value {
	if strings.IndexByte(text, '%') < 0 && (!plusIsSpace || strings.IndexByte(text, '+') < 0) {
		return ofText(text)
	}
	decoded, raw := m.text, ofText(text).bytes()
	for i := 0; i < len(raw); i++ {
		b := [1]byte{raw[i]}
		if b[0] == '+' && plusIsSpace {
			b[0] = ' '
		} else if b[0] == '%' && i+2 < len(raw) {
			if _, err := hex.Decode(b[:], raw[i+1:i+3]); err == nil {
				i += 2
			}
		}
		decoded = append(decoded, b[0])
	}
	return m.made(decoded)
}

func urlDecode(c *compiler, args []operand) operand {
	m := c.machine
	return c.apply(tuple.String, args, texts, func(a []value) value { return m.unescape(a[0].text, false) })
}

// parameters yields the values of a parameter in a URL, a URI or a bare query string.
func (m *machine) parameters(uri, name string) iter.Seq[value] {
	return func(yield func(value) bool) {
		query, _, _ := strings.Cut(uri, "#")
		// A bare query may have a ? in a value, as in next=/a?b=1.
		mark := strings.IndexAny(query, "?=/")
		if mark >= 0 && query[mark] != '=' {
			_, query, _ = strings.Cut(query, "?")
		}
		for pair := range strings.SplitSeq(query, "&") {
			key, text, _ := strings.Cut(pair, "=")
			if m.unescape(key, true).text == name && !yield(m.unescape(text, true)) {
				return
			}
		}
	}
}

func queryParam(c *compiler, args []operand) operand {
	m := c.machine
	return c.apply(tuple.String, args, texts, func(a []value) value {
		for first := range m.parameters(a[0].text, a[1].text) {
			return first
		}
		return null
	})
}

func queryParams(c *compiler, args []operand) operand {
	m := c.machine
	return c.apply(textList, args, texts, func(a []value) value {
		start := len(m.items)
		m.items = slices.AppendSeq(m.items, m.parameters(a[0].text, a[1].text))
		return m.listFrom(start)
	})
}

// cookie reads a Cookie header. Net/http would drop a value with a quote or a non-ASCII byte, as real ones have.
func cookie(c *compiler, args []operand) operand {
	return c.apply(tuple.String, args, texts, func(a []value) value {
		for pair := range strings.SplitSeq(a[0].text, ";") {
			name, text, _ := strings.Cut(strings.TrimSpace(pair), "=")
			if name != a[1].text {
				continue
			}
			if len(text) > 1 && text[0] == '"' && text[len(text)-1] == '"' {
				text = text[1 : len(text)-1]
			}
			return ofText(text)
		}
		return null
	})
}

// urlParts is RFC 3986's own pattern, in its appendix B, with the user and the port taken off the host.
// It takes any text, where net/url would refuse a referer for one stray %.
var urlParts = regexp.MustCompile(`(?s)^(?:(?P<scheme>[^:/?#]+):)?` +
	`(?://(?:[^/?#]*@)?(?P<host>\[[^/?#]*\]|[^:/?#]*)(?::(?P<port>[^/?#]*))?)?` +
	`(?P<path>[^?#]*)(?:\?(?P<query>[^#]*))?(?:#(?P<fragment>.*))?`)

// urlPart returns a group of urlParts, which is null if it is empty.
func urlPart(url string, match []int, group int) value {
	part := matched(url, match, group)
	switch name := urlParts.SubexpNames()[group]; {
	case part.text == "":
		return null
	case name == "scheme", name == "host":
		return ofText(strings.ToLower(strings.Trim(part.text, "[]")))
	}
	return part
}

func urlHost(c *compiler, args []operand) operand {
	host := urlParts.SubexpIndex("host")
	return c.apply(tuple.String, args, texts, func(a []value) value {
		// Matching is slow, so it is spared what follows the host.
		url := a[0].text
		if start := strings.Index(url, "//"); start >= 0 {
			if length := strings.IndexAny(url[start+2:], "/?#"); length >= 0 {
				url = url[:start+2+length]
			}
		}
		return urlPart(url, urlParts.FindStringSubmatchIndex(url), host)
	})
}

// parseURL gives an object of the parts that a URL has. None is decoded.
func parseURL(c *compiler, args []operand) operand {
	m := c.machine
	return c.apply(tuple.JSON, args, texts, func(a []value) value {
		match := urlParts.FindStringSubmatchIndex(a[0].text)
		object := m.text
		object = append(object, '{')
		for group, name := range urlParts.SubexpNames() {
			if part := urlPart(a[0].text, match, group); name != "" && !part.isNull() {
				object = append(tuple.AppendQuoted(object, []byte(name)), ':')
				object = append(tuple.AppendQuoted(object, part.bytes()), ',')
			}
		}
		object = append(bytes.TrimSuffix(object, []byte(",")), '}')
		return value{text: m.made(object).text, kind: tuple.JSON}
	})
}

// pathTemplate gives the first of the templates that fits, or else the path with :id for each identifier.
func pathTemplate(c *compiler, args []operand) operand {
	var templates []string
	if len(args) > 1 {
		templates = c.fixedTexts(args[1])
	}
	for _, template := range templates {
		if !strings.HasPrefix(template, "/") || strings.Contains(strings.TrimSuffix(template, "/*"), "*") {
			return c.refuse("the template %q must start with /, and may have * as its last segment only", template)
		}
	}
	m := c.machine
	return c.apply(tuple.String, args[:1], texts, func(a []value) value {
		path, _, _ := strings.Cut(a[0].text, "?")
		for _, template := range templates {
			if fits(path, template) {
				return ofText(template)
			}
		}
		text := m.text
		for more := true; more; {
			var segment string
			if segment, path, more = strings.Cut(path, "/"); isIdentifier(segment) {
				segment = ":id"
			}
			if text = append(text, segment...); more {
				text = append(text, '/')
			}
		}
		return m.made(text)
	})
}

func fits(path, template string) bool {
	for template != "" {
		var want, segment string
		want, template, _ = strings.Cut(template, "/")
		segment, path, _ = strings.Cut(path, "/")
		switch {
		case want == "*":
			return true
		case want != segment && (segment == "" || !strings.HasPrefix(want, ":")):
			return false
		}
	}
	return path == ""
}

// isIdentifier recognises a number, and 16 or more hexadecimal digits with any dashes, such as a UUID.
func isIdentifier(segment string) bool {
	digits, letters := 0, 0
	for _, b := range []byte(segment) {
		switch {
		case b-'0' <= 9:
			digits++
		case b|0x20-'a' < 6:
			letters++
		case b != '-':
			return false
		}
	}
	return digits > 0 && (digits == len(segment) || digits+letters >= 16)
}
