package syslog

import (
	"bytes"
	"slices"
	"strings"
)

const (
	noPriority  = -1
	maxPriority = 191
	// bsdTime is the shape of RFC 3164's time, as in "Mar 10 08:00:00 ", after the month. A day may start with a space.
	bsdTime = " _9 99:99:99 "
	// isoTime is the shape of the start of the time that RFC 5424, rsyslog and HAProxy write.
	isoTime = "9999-99-99T99:99:99"
	months  = "JanFebMarAprMayJunJulAugSepOctNovDec"
)

// A message is what a sender wrote, apart from its header, and what the header said.
type message struct {
	priority  int
	host, app []byte
	text      []byte
}

// parse takes the header off a message. It knows RFC 5424's, and RFC 3164's with its usual variants. What it does not
// recognise stays in the text, so no part of a log line is ever taken for a header by guesswork.
func parse(raw []byte) message {
	priority, rest := cutPriority(raw)
	m := message{priority: priority, text: rest}
	if priority == noPriority {
		return m
	}
	if versioned, is := bytes.CutPrefix(rest, []byte("1 ")); is {
		m.parse5424(versioned)
	} else {
		m.parse3164(rest)
	}
	return m
}

// cutPriority takes a start such as <190> off a message.
func cutPriority(raw []byte) (priority int, rest []byte) {
	if len(raw) == 0 || raw[0] != '<' {
		return noPriority, raw
	}
	priority, digits := leadingNumber(raw[1:], 3)
	rest, closed := bytes.CutPrefix(raw[1+digits:], []byte(">"))
	if digits == 0 || !closed || priority > maxPriority {
		return noPriority, raw
	}
	return priority, rest
}

// leadingNumber returns the number that text starts with, and how many digits it has, up to a limit.
func leadingNumber(text []byte, maxDigits int) (number, digits int) {
	for ; digits < min(len(text), maxDigits) && isDigit(text[digits]); digits++ {
		number = 10*number + int(text[digits]-'0')
	}
	return number, digits
}

func isDigit(b byte) bool { return '0' <= b && b <= '9' }

// parse5424 reads "TIME HOST APP PROCESS ID DATA text", in which a dash is a part that is left out.
func (m *message) parse5424(rest []byte) {
	var parts [5][]byte
	for i := range parts {
		parts[i], rest = cutWord(rest)
		if string(parts[i]) == "-" {
			parts[i] = nil
		}
	}
	rest, wellFormed := cutStructuredData(rest)
	if !wellFormed || parts[0] != nil && !hasShape(parts[0], isoTime) {
		return
	}
	m.host, m.app = parts[1], parts[2]
	m.text = bytes.TrimPrefix(rest, []byte("\uFEFF"))
}

// cutStructuredData takes a dash, or elements such as [id name="value"], and the space after them off text.
func cutStructuredData(text []byte) (rest []byte, found bool) {
	end := 0
	if bytes.HasPrefix(text, []byte("-")) {
		end = 1
	}
	for end < len(text) && text[0] == '[' && text[end] == '[' {
		size := elementSize(text[end:])
		if size == 0 {
			return nil, false
		}
		end += size
	}
	rest, spaced := bytes.CutPrefix(text[end:], []byte(" "))
	return rest, end > 0 && (spaced || len(rest) == 0)
}

// elementSize returns the length of the element that text starts with, or zero if it has no end.
func elementSize(text []byte) int {
	quoted := false
	for i := 0; i < len(text); i++ {
		switch {
		case text[i] == '\\' && quoted:
			i++
		case text[i] == '"':
			quoted = !quoted
		case text[i] == ']' && !quoted:
			return i + 1
		}
	}
	return 0
}

// parse3164 reads "TIME HOST APP[PROCESS]: text". HAProxy leaves out the host by default, and nginx on request.
func (m *message) parse3164(rest []byte) {
	switch {
	case len(rest) > 3 && hasShape(rest[3:], bsdTime) && strings.Index(months, string(rest[:3]))%3 == 0:
		rest = rest[3+len(bsdTime):]
	case hasShape(rest, isoTime):
		_, rest = cutWord(rest)
	default:
		return
	}
	m.text = rest
	first, afterFirst := cutWord(rest)
	if app := appOf(first); app != nil {
		m.app, m.text = app, afterFirst
		return
	}
	second, afterSecond := cutWord(afterFirst)
	if app := appOf(second); app != nil && !slices.ContainsFunc(first, isSyntax) {
		m.host, m.app, m.text = first, app, afterSecond
	}
}

// appOf returns the name in a tag such as nginx: or haproxy[7]:, or nil if the word is no tag.
func appOf(word []byte) []byte {
	tag, isTag := bytes.CutSuffix(word, []byte(":"))
	if !isTag {
		return nil
	}
	size := 0
	for ; size < len(tag) && tag[size] != '['; size++ {
		if tag[size] == ':' || isSyntax(tag[size]) { // An IPv6 address or a JSON key can end in a colon too.
			return nil
		}
	}
	if size == 0 {
		return nil
	}
	return tag[:size]
}

// isSyntax is true of the bytes that show a word to be part of JSON or logfmt.
func isSyntax(b byte) bool { return b == '{' || b == '"' || b == '=' }

// cutWord is bytes.Cut at a space, and quicker for the short words of a header.
func cutWord(text []byte) (word, rest []byte) {
	for i, b := range text {
		if b == ' ' {
			return text[:i], text[i+1:]
		}
	}
	return text, nil
}

// hasShape reports whether text starts as shape does, in which 9 is a digit, and _ a digit or a space.
func hasShape(text []byte, shape string) bool {
	if len(text) < len(shape) {
		return false
	}
	for i, b := range text[:len(shape)] {
		switch want := shape[i]; {
		case (want == '9' || want == '_') && isDigit(b):
		case want == '_' && b == ' ':
		case want == '_' || want != b:
			return false
		}
	}
	return true
}
