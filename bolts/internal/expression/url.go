package expression

import (
	"encoding/hex"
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

// queryParam takes a URL, a URI or a bare query string.
func queryParam(c *compiler, args []operand) operand {
	m := c.machine
	return c.apply(tuple.String, args, texts, func(a []value) value {
		query, _, _ := strings.Cut(a[0].text, "#")
		// A bare query may have a ? in a value, as in next=/a?b=1.
		mark := strings.IndexAny(query, "?=/")
		if mark >= 0 && query[mark] != '=' {
			_, query, _ = strings.Cut(query, "?")
		}
		for pair := range strings.SplitSeq(query, "&") {
			if name, text, _ := strings.Cut(pair, "="); m.unescape(name, true).text == a[1].text {
				return m.unescape(text, true)
			}
		}
		return null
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
