package http

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"github.com/downspout-go/downspout/tuple"
)

const (
	// templateColumn starts the name of a batch's column that is no part of a row that is sent whole.
	templateColumn = "#"
	// keyField stands in a template for the request's idempotency key.
	keyField = "_idempotency_key"
)

// A template is text with placeholders. It is filled in at delivery, so that no secret in it is saved with a batch.
type template struct {
	holes []hole
	end   string // the text after the last hole
}

// A hole is a placeholder, with the text before it.
type hole struct {
	before, field string
	// escape appends a value so that it stays text. It is nil where the value goes as JSON of its own type.
	escape func(dst, value []byte) []byte
}

var placeholder = regexp.MustCompile(`\{\{ *([\pL_][^\s{}"]*) *\}\}`)

func parseTemplate(text string, escape func(dst, value []byte) []byte) template {
	var t template
	at := 0
	for _, found := range placeholder.FindAllStringSubmatchIndex(text, -1) {
		t.holes = append(t.holes, hole{before: text[at:found[0]], field: text[found[2]:found[3]], escape: escape})
		at = found[1]
	}
	t.end = text[at:]
	return t
}

// parseJSONTemplate makes a placeholder inside quotes a part of that string, and any other a whole value.
func parseJSONTemplate(text string) (template, error) {
	t := parseTemplate(strings.TrimSpace(text), nil)
	var sample []byte
	inString := false
	for i := range t.holes {
		h := &t.holes[i]
		for at := 0; at < len(h.before); at++ {
			switch h.before[at] {
			case '\\':
				at++
			case '"':
				inString = !inString
			}
		}
		sample = append(sample, h.before...)
		if inString {
			h.escape = escapeInJSONString
			sample = append(sample, 'x') // No escape sequence takes it, so a placeholder cannot be part of one.
		} else {
			sample = append(sample, "null"...)
		}
	}
	if err := json.Unmarshal(append(sample, t.end...), new(json.RawMessage)); err != nil {
		return t, fmt.Errorf("is not JSON (%w); for a body of another kind, set format", err)
	}
	// In JSON a line break is only ever spacing, and a row must stay on its line.
	oneLine := strings.NewReplacer("\n", " ", "\r", " ")
	for i := range t.holes {
		t.holes[i].before = oneLine.Replace(t.holes[i].before)
	}
	t.end = oneLine.Replace(t.end)
	return t, nil
}

// fill appends the text for a row. A field that the row lacks, as in a batch of an earlier config, is null.
func (t template) fill(dst []byte, row tuple.Tuple, key string) []byte {
	for _, h := range t.holes {
		dst = append(dst, h.before...)
		var column *tuple.Column
		if h.field != keyField {
			column = cmp.Or(row.Frame().Named(templateColumn+h.field), row.Frame().Named(h.field))
		}
		switch {
		case h.field == keyField && h.escape == nil:
			dst = strconv.AppendQuote(dst, key)
		case h.field == keyField:
			dst = append(dst, key...)
		case column == nil && h.escape == nil:
			dst = append(dst, "null"...)
		case column == nil:
		case h.escape == nil:
			dst = column.AppendJSON(dst, row.Row())
		default:
			dst = h.escape(dst, column.AppendText(nil, row.Row()))
		}
	}
	return append(dst, t.end...)
}

func escapeInJSONString(dst, value []byte) []byte {
	quoted := tuple.AppendQuoted(nil, value)
	return append(dst, quoted[1:len(quoted)-1]...)
}

// escapeInURL is right in a path, a query and a form alike, which the + for a space is not.
func escapeInURL(dst, value []byte) []byte {
	return append(dst, strings.ReplaceAll(url.QueryEscape(string(value)), "+", "%20")...)
}

// escapeControls spells control characters out, so that a value cannot start a header or a line of its own.
func escapeControls(dst, value []byte) []byte {
	for _, b := range value {
		if b < ' ' || b == 0x7f {
			dst = fmt.Appendf(dst, `\x%02X`, b)
		} else {
			dst = append(dst, b)
		}
	}
	return dst
}
