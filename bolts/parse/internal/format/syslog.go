package format

import (
	"bytes"
	"slices"
)

// A syslogHeader is the parts of one, by their places in its line.
type syslogHeader struct {
	time, hostname, app span
	end                 int
}

// nextWord returns the word at or after pos, and where what follows its space starts.
func nextWord(line []byte, pos int) (word []byte, place span, next int) {
	for pos < len(line) && line[pos] == ' ' {
		pos++
	}
	end := indexNear(line, pos, ' ')
	return line[pos:end], textAt(pos, end), min(end+1, len(line))
}

func startsWithDate(line []byte) bool {
	return len(line) > 10 && isDigit(line[0]) && line[4] == '-' && line[7] == '-'
}

func isClock(word []byte) bool {
	return len(word) >= len("15:04:05") && word[2] == ':' && word[5] == ':'
}

// priorityEnd returns where a line goes on after its <190>, and after the length that TCP puts before that.
func priorityEnd(line []byte) int {
	start := 0
	for start < len(line) && isDigit(line[start]) {
		start++
	}
	if start > 0 {
		if start == len(line) || line[start] != ' ' {
			return 0
		}
		start++
	}
	end := bytes.IndexByte(line[start:min(len(line), start+len("<191>"))], '>')
	if end < 2 || line[start] != '<' || !isDigit(line[start+1]) {
		return 0
	}
	return start + end + 1
}

// readSyslogHeader reads RFC 5424 and RFC 3164, as they are sent or as a syslog daemon saves them.
func readSyslogHeader(line []byte) (h syslogHeader, ok bool) {
	start := priorityEnd(line)
	if bytes.HasPrefix(line[start:], []byte("1 ")) {
		if h, ok = readStructuredHeader(line, start+len("1 ")); ok {
			return h, true
		}
		return syslogHeader{}, false
	}
	pos, timed := h.readTime(line, start)
	if !timed && start == 0 {
		return h, false
	}
	if h.readTag(line, pos) {
		return h, true
	}
	if !timed {
		h.end = start
		return h, true
	}
	return syslogHeader{}, false
}

// readTime returns where the header goes on after its time. One with no year is not kept.
func (h *syslogHeader) readTime(line []byte, start int) (end int, found bool) {
	if start < len(line) && isDigit(line[start]) && !startsWithDate(line[start:]) { // Most bare lines start with an address.
		return start, false
	}
	word, first, pos := nextWord(line, start)
	switch {
	case startsWithDate(line[start:]) && len(word) > len("2026-03-10"):
		h.time = first
		return pos, true
	case startsWithDate(line[start:]):
		clock, second, next := nextWord(line, pos)
		if isClock(clock) {
			h.time = textAt(start, int(second.end))
			return next, true
		}
	case len(word) == len("Mar") && !isDigit(word[0]):
		for range len([...]string{"day", "year", "clock"}) {
			if word, _, pos = nextWord(line, pos); isClock(word) {
				return pos, true
			}
		}
	}
	return start, false
}

// readTag finds the app's name, which ends in a colon or, as rsyslog saves RFC 5424, in its [process]. Relays put more
// than one host, or the facility, before it.
func (h *syslogHeader) readTag(line []byte, pos int) bool {
	const mostWords = 5
	var first span
	for i := range mostWords {
		word, place, next := nextWord(line, pos)
		if len(word) == 0 || IsDash(word) || slices.Contains([]byte(`"{[`), word[0]) {
			return false
		}
		endsInColon := word[len(word)-1] == ':' && !bytes.HasSuffix(word, []byte("::")) && string(word) != "unix:"
		if endsInColon || i > 0 && endsInProcess(word) {
			h.hostname = first
			h.app = place.part(0, min(len(word)-1, indexFrom(word, 0, '[')))
			h.end = next
			return true
		}
		if i == 0 {
			first = place
		}
		pos = next
	}
	return false
}

func endsInProcess(word []byte) bool {
	open := indexFrom(word, 0, '[')
	return word[0]|0x20-'a' < 26 && open+2 < len(word) && string(word[numberEnd(word, open+1):]) == "]"
}

func readStructuredHeader(line []byte, pos int) (h syslogHeader, ok bool) {
	var process, id span
	for _, part := range [...]*span{&h.time, &h.hostname, &h.app, &process, &id} {
		_, *part, pos = nextWord(line, pos)
	}
	start := pos
	if pos < len(line) && line[pos] == '-' {
		pos++
	}
	for pos < len(line) && line[pos] == '[' {
		for ; pos < len(line) && line[pos] != ']'; pos++ {
			if line[pos] == '"' {
				pos = closingQuote(line, pos+1)
			}
		}
		pos++
	}
	h.end = min(pos+1, len(line))
	return h, pos > start && (pos == len(line) || pos < len(line) && line[pos] == ' ')
}
