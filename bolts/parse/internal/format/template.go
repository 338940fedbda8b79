package format

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/downspout-go/downspout/tuple"
)

// A piece is one variable of a log format, with the fixed text that follows it.
type piece struct {
	name  string
	after string
	width int // the least that it takes, for a value that holds what follows it
}

// A template is a line of fixed text and variables, as nginx and Apache describe theirs.
type template struct {
	prefix    literal
	captures  []capture
	raw       bool     // values are not escaped
	exact     bool     // it is a preset, whose variables hold no separator unless their nature says so
	loose     []string // what follows each value that often holds it too; with any, every line is judged
	separator byte     // what would come before one more field
	truncated int      // the slot that says whether the line was cut
	skip      func(line []byte) int
	indented  bool // spaces before the line mean nothing
	ident     int  // the capture of remote_ident, if it follows remote_addr
}

// A shape is what a value may hold of the text that ends it.
type shape uint8

const (
	word       shape = iota // nothing
	phrase                  // spaces, which matters at the end of a line
	address                 // nothing, and it never reaches past its first stop
	beforeTime              // anything, up to a time as in 10/Mar/2026:08
	endpoint                // colons, up to the one before a port
	list                    // ", " and " : "
	target                  // spaces, up to " HTTP/"
	request                 // the same, and the protocol
)

type capture struct {
	after    literal
	stop     byte // the first of after
	simple   bool // it ends at the first stop, if after is there
	quoted   bool // stop is the quote that closes it
	numeric  bool
	shape    shape
	slot     int
	width    int
	expected string

	name       string
	outranks   bool // after starts as a list's separator does, and goes on, so it is looked for first
	mayEnd     bool // older versions of the server wrote no more than this
	nature     nature
	neighbours string // the delimiters on either side of it
	chosen     bool   // a client chooses it
	rooted     bool   // it usually starts with a slash or a scheme
	perServer  bool   // it is a list with an item for each server that was tried
}

// newTemplate compiles prefix and pieces. The caller adds the common fields when it has added its own.
func newTemplate(name, prefix string, pieces []piece, raw bool) (*Layout, *template, error) {
	if len(pieces) == 0 {
		return nil, nil, errors.New("it has no variables")
	}
	l, t := &Layout{Name: name}, &template{prefix: newLiteral(prefix), raw: raw, separator: ' '}
	l.newScanner = func() scanner { return &templateScanner{template: *t} }
	quotes := strings.Count(prefix, `"`)
	before := prefix
	for i, p := range pieces {
		if strings.Contains(p.after, "\n") {
			return nil, nil, errors.New("it spans several lines, but each line is read by itself")
		}
		c := capture{after: newLiteral(p.after), slot: l.newSlot(), width: p.width, expected: p.name, name: p.name}
		if l.find(p.name) == nil {
			l.offer(p.name, c.slot)
		}
		if p.after != "" {
			c.stop, c.expected = p.after[0], fmt.Sprintf("%s and then %q", p.name, p.after)
		}
		value := describe(p.name)
		c.numeric = value.Type.Item() == tuple.Int || value.Type.Item() == tuple.Float
		if c.numeric {
			c.expected = "a number for " + c.expected
		}
		c.quoted = quotes%2 == 1 && c.stop == '"'
		if !c.quoted {
			c.shape = shapeOf(value, pieces[i:])
		}
		c.simple = p.after != "" && c.shape <= beforeTime
		if p.after == "" && i == len(pieces)-1 && c.shape == word {
			c.simple, c.stop = true, t.separator
		}
		if at := strings.IndexAny(p.after, "\t|,;"); at >= 0 && i == len(pieces)-2 {
			t.separator = p.after[at]
		}
		if p.name == "remote_ident" && i > 0 && pieces[i-1].name == "remote_addr" {
			t.ident = i
			l.hide(p.name)
		}
		c.characterize(value, before)
		if c.isLoose() {
			t.loose = append(t.loose, p.after)
		}
		t.captures = append(t.captures, c)
		before = p.after
		quotes += strings.Count(p.after, `"`)
	}
	if t.hasRivalsForSpaces() {
		t.loose = append(t.loose, " ")
	}
	t.indented = t.captures[0].shape == address || prefix != "" && prefix[0] > ' '
	if l.find("remote_user") != nil {
		l.remake(func(_ *Record, user []byte, whole span) span {
			if string(user) == `""` { // Apache's empty name.
				return whole.part(0, 0)
			}
			return whole
		}, "remote_user")
	}
	if t.captures[len(pieces)-1].quoted {
		t.truncated = l.newSlot()
		l.offer("truncated", t.truncated).Type = tuple.Bool
	}
	return l, t, nil
}

// characterize notes what judging the capture's values takes. Before is the fixed text that precedes it.
func (c *capture) characterize(value Value, before string) {
	c.nature = natureOf(value)
	c.chosen = strings.Contains(c.name, "forwarded")
	c.rooted = c.name == "request_uri" || c.name == "document_uri" || strings.HasSuffix(c.name, "referer")
	c.outranks = len(c.after.text) > len(", ") && strings.HasPrefix(c.after.text, ", ") ||
		len(c.after.text) > len(" : ") && strings.HasPrefix(c.after.text, " : ")
	for _, b := range []byte(before[max(len(before)-1, 0):] + string(c.stop)) {
		if strings.IndexByte(delimiters, b) >= 0 && strings.IndexByte(c.neighbours, b) < 0 && !c.quoted {
			c.neighbours += string(b)
		}
	}
	c.perServer = value.Type.IsList()
}

// isLoose reports whether the capture's values often hold the text that follows them.
func (c *capture) isLoose() bool {
	if c.name == "upstream_addr" && c.after.text == ":" {
		return true
	}
	if c.quoted || c.after.text == "" || strings.IndexByte(delimiters, c.stop) < 0 {
		return false
	}
	switch c.nature {
	case listText:
		return c.after.text == ", " || c.after.text == " : " || c.chosen && c.after.text == ","
	case requestText, urlText, headerText:
		return c.stop != ' ' && c.stop != '\t'
	case paramsText, proseText:
		return c.stop != '\t'
	}
	return false
}

// hasRivalsForSpaces reports whether the last value, which takes the rest of the line, is a header without quotes,
// and another comes before it. A word too many could then belong to either.
func (t *template) hasRivalsForSpaces() bool {
	isBareHeader := func(c capture) bool { return c.nature == headerText && c.neighbours == " " }
	last := len(t.captures) - 1
	return isBareHeader(t.captures[last]) && t.captures[last].shape == phrase && slices.ContainsFunc(t.captures[:last], isBareHeader)
}

// endsAfter lets a line end after any of the named values, as those of older servers do.
func (t *template) endsAfter(names ...string) {
	for i := range t.captures {
		t.captures[i].mayEnd = slices.Contains(names, t.captures[i].name)
	}
}

func shapeOf(value Value, pieces []piece) shape {
	after, next := pieces[0].after, ""
	if len(pieces) > 1 {
		next = pieces[1].name
	}
	switch name := value.Name; {
	case name == "remote_addr" && strings.HasPrefix(after, " "):
		return address
	case strings.HasSuffix(name, "_addr") && !value.Listed && after == ":":
		return endpoint
	case value.Listed:
		return list
	case name == "request" && after == " ":
		return request
	case after == " " && next == "server_protocol":
		return target
	case name == "remote_user" && next == "time_local":
		return beforeTime
	case name == "request", name == "request_body", name == "remote_user", strings.Contains(name, "http_"), strings.HasSuffix(name, "_dn"):
		return phrase
	}
	return word
}
