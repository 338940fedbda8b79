package format

import (
	"bytes"
	"errors"
	"fmt"
	"net/netip"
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
	raw       bool // values are not escaped
	separator byte // what would come before one more field
	truncated int  // the slot that says whether the line was cut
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
	endpoint                // colons, up to the one before a port
	list                    // ", " and " : "
	target                  // spaces, up to " HTTP/"
	request                 // the same, and the protocol
	beforeTime              // anything, up to a time as in 10/Mar/2026:08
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
}

// newTemplate compiles prefix and pieces. The caller adds the common fields when it has added its own.
func newTemplate(name, prefix string, pieces []piece, raw bool) (*Layout, *template, error) {
	if len(pieces) == 0 {
		return nil, nil, errors.New("it has no variables")
	}
	l, t := &Layout{Name: name}, &template{prefix: newLiteral(prefix), raw: raw, separator: ' '}
	l.newScanner = func() scanner { return &templateScanner{template: *t} }
	quotes := strings.Count(prefix, `"`)
	for i, p := range pieces {
		if strings.Contains(p.after, "\n") {
			return nil, nil, errors.New("it spans several lines, but each line is read by itself")
		}
		c := capture{after: newLiteral(p.after), slot: l.newSlot(), width: p.width, expected: p.name}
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
		c.simple = p.after != "" && c.shape <= address && (!raw || i < len(pieces)-1)
		if at := strings.IndexAny(p.after, "\t|,;"); at >= 0 && i == len(pieces)-2 {
			t.separator = p.after[at]
		}
		if p.name == "remote_ident" && i > 0 && pieces[i-1].name == "remote_addr" {
			t.ident = i
			l.hide(p.name)
		}
		t.captures = append(t.captures, c)
		quotes += strings.Count(p.after, `"`)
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

type templateScanner struct {
	template
	mismatch mismatch
}

func (t *templateScanner) scan(r *Record, line []byte) (Fit, error) {
	pos := 0
	if t.skip != nil {
		pos = t.skip(line)
	} else if t.indented {
		pos = skipSpace(line, 0)
	}
	if t.prefix.text != "" {
		if !t.prefix.at(line, pos) {
			return 0, t.mismatch.set(r, line, pos, t.prefix.text)
		}
		pos += len(t.prefix.text)
	}
	escaped := !t.raw && bytes.IndexByte(line, '\\') >= 0
	fit, spans, captures := Exact, r.spans, t.captures
	for i := range captures {
		c := &captures[i]
		end := pos + c.width
		if near := inWord(line, end, c.stop); near < 8 {
			end += near
		} else if end < len(line) {
			end = indexFrom(line, end, c.stop)
		}
		if !c.simple || escaped && c.quoted || !c.after.surelyAt(line, end) {
			if end = t.end(c, line, pos); end < 0 {
				if !c.quoted || i < len(captures)-1 || closingQuote(line, pos) < len(line) {
					return 0, t.mismatch.set(r, line, pos, c.expected)
				}
				end, fit = len(line), Cut
			}
		}
		if c.numeric && end > pos && line[pos]-'+' > '9'-'+' {
			return 0, t.mismatch.set(r, line, pos, c.expected)
		}
		spans[c.slot] = textAt(pos, end)
		pos = end + len(c.after.text)
	}
	if pos < len(line) && skipSpace(line, pos) < len(line) {
		if line[pos] != t.separator && line[pos] != ' ' {
			return 0, t.mismatch.set(r, line, pos, "the end of the line")
		}
		r.Reached, fit = pos, Longer
	}
	if t.ident > 0 && t.isShifted(r) {
		return 0, t.mismatch.set(r, line, int(spans[t.captures[t.ident-1].slot].start), "the client's address")
	}
	if escaped {
		for i := range t.captures {
			spans[t.captures[i].slot] = r.unescaped(spans[t.captures[i].slot])
		}
	}
	if t.truncated > 0 {
		spans[t.truncated] = span{kind: False}
		if fit == Cut {
			spans[t.truncated].kind = True
		}
	}
	return fit, nil
}

// isShifted reports whether words before the line, such as a syslog header, were taken for its first three
// values. The third is a user's name, which can hold any number of them.
func (t *template) isShifted(r *Record) bool {
	if ident := r.spans[t.captures[t.ident].slot]; IsDash(r.text[ident.start:ident.end]) {
		return false
	}
	client := r.spans[t.captures[t.ident-1].slot]
	_, err := netip.ParseAddr(string(r.text[client.start:client.end]))
	return err != nil
}

// end returns where the value that starts at pos ends, or -1.
func (t *template) end(c *capture, line []byte, pos int) int {
	last, from := c == &t.captures[len(t.captures)-1], min(pos+c.width, len(line))
	switch {
	case c.quoted && !t.raw:
		// Looking past this quote would take a later field's text for this one's.
		if end := closingQuote(line, pos); c.after.at(line, end) {
			return end
		}
		return -1
	case last && c.after.text == "":
		return t.lastEnd(c, line, from)
	case last && t.raw && len(line)-len(c.after.text) >= pos && c.after.at(line, len(line)-len(c.after.text)):
		return len(line) - len(c.after.text)
	case c.shape == address:
		if end := indexFrom(line, pos, c.stop); c.after.at(line, end) {
			return end
		}
		return -1
	case c.shape == endpoint:
		for end := pos; end < len(line) && strings.IndexByte("0123456789abcdefABCDEF.:", line[end]) >= 0; end++ {
			if line[end] == ':' {
				from = end
			}
		}
	case c.shape == list:
		from = listEnd(line, pos, c.stop)
	case c.shape == target || c.shape == request:
		if i := bytes.Index(line[pos:closingQuote(line, pos)], []byte(" HTTP/")); i >= 0 {
			if from = pos + i; c.shape == request {
				from++
			}
		}
	}
	first := c.next(line, from)
	if c.shape == beforeTime {
		// The client chooses the user name, but cannot put a colon in it.
		for end := first; end >= 0; end = c.next(line, end+1) {
			if colon := end + len(c.after.text) + len("10/Mar/2026"); colon < len(line) && line[colon] == ':' {
				return end
			}
		}
	}
	return first
}

// next returns where the text that follows c next is, or -1.
func (c *capture) next(line []byte, pos int) int {
	for ; pos < len(line); pos++ {
		if pos = indexNear(line, pos, c.stop); c.after.at(line, pos) {
			return pos
		}
	}
	return -1
}

// lastEnd returns where a value ends that nothing is meant to follow.
func (t *template) lastEnd(c *capture, line []byte, pos int) int {
	switch {
	case c.shape == list:
		return listEnd(line, pos, t.separator)
	case c.shape == phrase && t.separator != '\t':
		return len(line)
	}
	return indexNear(line, pos, t.separator)
}

// listEnd returns where the first stop is that is no part of a list's ", " or " : ".
func listEnd(line []byte, pos int, stop byte) int {
	for ; pos < len(line); pos++ {
		switch b := line[pos]; {
		case b == ',' && pos+1 < len(line) && line[pos+1] == ' ':
			pos++
		case b == ' ' && pos+2 < len(line) && line[pos+1] == ':' && line[pos+2] == ' ':
			pos += 2
		case b == stop:
			return pos
		}
	}
	return len(line)
}
