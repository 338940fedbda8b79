package format

import (
	"bytes"
	"math/bits"
	"net/netip"
)

type templateScanner struct {
	template
	mismatch mismatch
	search   search
}

// start returns where the first value is.
func (t *template) start(line []byte) (pos int, ok bool) {
	if t.skip != nil {
		pos = t.skip(line)
	} else if t.indented {
		pos = skipSpace(line, 0)
	}
	return pos + len(t.prefix.text), t.prefix.text == "" || t.prefix.at(line, pos)
}

// scan takes each value to the first place where the text that follows it is. It looks at other readings only
// if that one gives a reason for doubt.
func (t *templateScanner) scan(r *Record, line []byte) (Fit, error) {
	pos := 0
	if t.skip != nil || t.prefix.text != "" || len(line) > 0 && line[0] <= ' ' {
		var ok bool
		if pos, ok = t.start(line); !ok {
			return 0, t.mismatch.set(r, line, pos-len(t.prefix.text), t.prefix.text)
		}
	}
	escaped := !t.raw && !r.Unescaped && bytes.IndexByte(line, '\\') >= 0
	fit, spans, doubtful := Exact, r.spans, t.loose != nil
	for i := 0; i < len(t.captures); i++ {
		if !escaped {
			if i, pos = scanSimple(t.captures, i, line, pos, spans); i == len(t.captures) {
				break
			}
		}
		c := &t.captures[i]
		end := t.end(c, line, pos)
		if end < 0 && c.quoted && i == len(t.captures)-1 && t.nextQuote(line, pos) == len(line) {
			end, fit = len(line), Cut
		}
		if end < 0 && c.mayEnd {
			if end = t.olderEnd(c, line, pos); end >= 0 {
				spans[c.slot] = textAt(pos, end)
				pos = len(line)
				break
			}
		}
		if end < 0 || c.numeric && end > pos && !startsNumber(line[pos]) {
			return 0, t.mismatch.set(r, line, pos, c.expected)
		}
		doubtful = doubtful || t.passesAStop(c, line[min(pos+c.width, end):end])
		spans[c.slot], pos = textAt(pos, end), end+len(c.after.text)
	}
	if pos < len(line) && skipSpace(line, pos) < len(line) {
		if line[pos] != t.separator && line[pos] != ' ' {
			return 0, t.mismatch.set(r, line, pos, "the end of the line")
		}
		r.Reached, fit = pos, Longer
		doubtful = doubtful || t.raw || hasStrayQuote(line[pos:])
	}
	if doubtful && fit != Cut {
		var err error
		if fit, err = t.reconsider(r, line, fit); err != nil {
			return 0, err
		}
	}
	if t.ident > 0 && t.isShifted(r) {
		return 0, t.mismatch.set(r, line, int(spans[t.captures[t.ident-1].slot].start), "the client's address")
	}
	if escaped {
		t.unescape(r)
	}
	t.noteCut(r, fit)
	return fit, nil
}

// passesAStop reports whether a value holds the first byte of what follows it, though nothing in its shape says so.
func (t *template) passesAStop(c *capture, value []byte) bool {
	if c.after.text == "" || c.quoted && !t.raw || c.shape > beforeTime && (c.shape != list || len(c.after.text) == 1) {
		return false
	}
	return bytes.IndexByte(value, c.stop) >= 0
}

// olderEnd returns where a value ends that is the last of its line, or -1.
func (t *template) olderEnd(c *capture, line []byte, pos int) int {
	end := indexFrom(line, pos, c.stop)
	if c.quoted {
		if end = t.nextQuote(line, pos); end == len(line) {
			return -1
		}
	}
	if end == pos && !c.quoted || skipSpace(line, min(end+1, len(line))) < len(line) {
		return -1
	}
	return end
}

// unescape undoes the escapes in the values that have been found.
func (t *template) unescape(r *Record) {
	for i := range t.captures {
		r.spans[t.captures[i].slot] = r.unescaped(r.spans[t.captures[i].slot])
	}
}

func (t *template) noteCut(r *Record, fit Fit) {
	if t.truncated > 0 {
		r.spans[t.truncated] = span{kind: False}
		if fit == Cut {
			r.spans[t.truncated].kind = True
		}
	}
}

// scanSimple is the quick way through captures from the ith on. It returns the first that needs care, and its start.
func scanSimple(captures []capture, i int, line []byte, pos int, spans []span) (int, int) {
	for ; i < len(captures); i++ {
		c := &captures[i]
		end := pos + c.width
		if !c.simple || end >= len(line) || end+16 > cap(line) {
			break
		}
		if found := marks(wordAt(line, end), c.stop); found != 0 {
			end += bits.TrailingZeros64(found) >> 3
		} else if found = marks(wordAt(line, end+8), c.stop); found != 0 {
			end += 8 + bits.TrailingZeros64(found)>>3
		} else {
			end = indexFrom(line, end, c.stop)
		}
		switch {
		case c.numeric && !startsNumber(line[pos]):
			return i, pos
		case len(c.after.text) == 1 && end < len(line) && c.shape != beforeTime:
		case c.after.text == "":
			end = min(end, len(line))
		case !c.after.surelyAt(line, end), c.shape == beforeTime && !isBeforeTime(line, end+len(c.after.text)):
			return i, pos
		}
		spans[c.slot], pos = textAt(pos, end), end+len(c.after.text)
	}
	return i, pos
}

// startsNumber is true of digits, signs and the point, and of the few bytes between them.
func startsNumber(b byte) bool { return b-'+' <= '9'-'+' }

// isShifted reports whether words before the line, such as a syslog header, were taken for its first three
// values. The third is a user's name, which can hold any number of them.
func (t *template) isShifted(r *Record) bool {
	if ident := r.spans[t.captures[t.ident].slot]; IsDash(r.text[ident.start:ident.end]) {
		return false
	}
	client := r.spans[t.captures[t.ident-1].slot]
	_, err := netip.ParseAddr(string(ClientAddress(r.text[client.start:client.end])))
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
	case c.shape == address:
		if end := indexFrom(line, pos, c.stop); c.after.at(line, end) {
			return end
		}
		return -1
	case c.shape == endpoint:
		from = lastColon(line, pos)
	case c.shape == list:
		for end := c.listEnd(line, pos, c.stop); end < len(line); end = c.listEnd(line, end+1, c.stop) {
			if c.after.at(line, end) {
				return end
			}
		}
		return c.next(line, from)
	case c.shape == target || c.shape == request:
		if i := bytes.Index(line[pos:closingQuote(line, pos)], []byte(" HTTP/")); i >= 0 {
			if from = pos + i; c.shape == request {
				from++
			}
		}
	}
	first := c.next(line, from)
	if c.shape == beforeTime {
		for end := first; end >= 0; end = c.next(line, end+1) {
			if isBeforeTime(line, end+len(c.after.text)) {
				return end
			}
		}
	}
	return first
}

// lastColon returns where the last colon is in the address and port at pos, or pos if they have none.
func lastColon(line []byte, pos int) int {
	for end := pos; end < len(line) && isInAddress(line[end]); end++ {
		if line[end] == ':' {
			pos = end
		}
	}
	return pos
}

// isBeforeTime reports whether the time that follows a user name is at pos. The client chooses the name, but cannot
// put a colon in it.
func isBeforeTime(line []byte, pos int) bool {
	colon := pos + len("10/Mar/2026")
	return colon < len(line) && line[colon] == ':'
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
		return c.listEnd(line, pos, t.separator)
	case c.shape == phrase && t.separator != '\t':
		return len(line)
	}
	return indexNear(line, pos, t.separator)
}

// listEnd returns where the first stop is that is no part of a list's ", " or " : ".
func (c *capture) listEnd(line []byte, pos int, stop byte) int {
	for ; pos < len(line); pos++ {
		switch b := line[pos]; {
		case b == stop && c.outranks && c.after.at(line, pos):
			return pos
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
