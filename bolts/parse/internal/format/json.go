package format

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// MaxDepth is how deep JSON objects and arrays may nest.
const MaxDepth = 64

var (
	tooDeep     = fmt.Sprintf("JSON that nests at most %d deep", MaxDepth)
	tooManyKeys = fmt.Sprintf("at most %d keys", MaxKeys)
)

// A requirement is the slots of keys of which an entry has at least one.
type requirement struct {
	slots    []int
	expected string
}

// newJSON returns a layout of JSON objects. Those that lack a required key are some other kind of entry.
// A requirement may be a choice of keys, with " or " between them.
func newJSON(required ...string) *Layout {
	l, s := newKeyed(), jsonScanner{}
	for _, paths := range required {
		need := requirement{expected: "an access log entry, with the key " + paths}
		for path := range strings.SplitSeq(paths, " or ") {
			need.slots = append(need.slots, l.key(path))
		}
		s.required = append(s.required, need)
	}
	l.JSON = true
	l.newScanner = func() scanner { fresh := s; return &fresh }
	return l
}

// A jsonScanner reads JSON as web servers write it: nginx puts \xHH and control characters in strings,
// and a bare dash or 000 where a number belongs. Its methods return where they stopped, or failed.
type jsonScanner struct {
	r    *Record
	line []byte
	// backslash is where the first one is that may not have been read yet, or the end of the line.
	backslash int
	keyCount  int
	required  []requirement
	keyMemory
	mismatch mismatch
}

const failed = -1

func (s *jsonScanner) fail(pos int, expected string) int {
	s.mismatch = mismatch{s.line, min(pos, len(s.line)), expected}
	return failed
}

func (s *jsonScanner) scan(r *Record, line []byte) (Fit, error) {
	s.r = r
	s.line = line
	s.keyCount = 0
	s.backslash = len(line)
	if !r.Unescaped {
		s.backslash = indexFrom(line, 0, '\\')
	}
	pos := skipSpace(line, 0)
	if pos == len(line) || line[pos] != '{' {
		return 0, s.mismatch.set(r, line, pos, "a JSON object")
	}
	if pos = s.object(pos, s.root(), 1); pos == failed {
		r.Reached = s.mismatch.at
		return 0, &s.mismatch
	}
	if pos = skipSpace(line, pos); pos < len(line) {
		return 0, s.mismatch.set(r, line, pos, "the end of the line")
	}
	for _, need := range s.required {
		if !slices.ContainsFunc(need.slots, func(slot int) bool { return r.spans[slot].kind != Unset }) {
			s.fail(0, need.expected) // All of it was JSON, so it has still reached its end.
			return 0, &s.mismatch
		}
	}
	return Exact, nil
}

// unwanted stands for every key of an object that nothing is wanted from.
var unwanted = key{slot: noSlot}

// object reads the object at pos. Without a set, it only checks it.
func (s *jsonScanner) object(pos int, set *keySet, depth int) int {
	line, k, gathers := s.line, &unwanted, depth == 1 && set != nil && s.r.listing
	if set != nil {
		k = &set.start
	}
	if pos = skipSpace(line, pos+1); pos < len(line) && line[pos] == '}' {
		return pos + 1
	}
	for {
		if s.keyCount++; s.keyCount > MaxKeys {
			return s.fail(pos, tooManyKeys)
		}
		if next := k.next; next != nil && next.lead.surelyAt(line, pos) {
			k, pos = next, pos+len(next.lead.text)
		} else if k, pos = s.key(pos, set, k); pos == failed {
			return failed
		}
		var value span
		switch {
		case pos < len(line) && line[pos] == '"':
			end := pos + 1
			if near := inWord(line, end, '"'); near < 8 {
				end = min(end+near, len(line))
			} else if near = inWord(line, end+8, '"'); near < 8 {
				end = min(end+8+near, len(line))
			} else {
				end = indexFrom(line, end, '"')
			}
			if end < s.backslash {
				value, pos = textAt(pos+1, end), end+1
			}
		case pos < len(line) && isDigit(line[pos]):
			end := numberEnd(line, pos)
			value, pos = span{start: uint32(pos), end: uint32(end), kind: Literal}, end
		}
		if value.kind == Unset {
			if value, pos = s.value(pos, k, depth); pos == failed {
				return failed
			}
		}
		if k.slot != noSlot {
			s.r.spans[k.slot] = value
		}
		if gathers {
			s.r.members = append(s.r.members, member{k.name, k.slot, value})
		}
		if pos >= len(line) || line[pos] != ',' {
			if pos = skipSpace(line, pos); pos < len(line) && line[pos] == '}' {
				return pos + 1
			} else if pos >= len(line) || line[pos] != ',' {
				return s.fail(pos, "a comma or }")
			}
		}
		pos = skipSpace(line, pos+1)
	}
}

// key reads a key and its colon, and remembers that it came after previous.
func (s *jsonScanner) key(pos int, set *keySet, previous *key) (*key, int) {
	line := s.line
	var hint **key
	if set != nil {
		if next := previous.next; next != nil && len(next.lead.text) > 16 && next.lead.at(line, pos) {
			return next, pos + len(next.lead.text)
		}
		hint = set.hint(line, pos+1, '"')
		if k := *hint; k != nil && (k.lead.surelyAt(line, pos) || k.lead.at(line, pos)) {
			previous.next = k
			return k, pos + len(k.lead.text)
		}
	}
	if pos >= len(line) || line[pos] != '"' {
		return nil, s.fail(pos, "a key in quotes")
	}
	end, _ := s.stringEnd(pos)
	colon := skipSpace(line, end+1)
	if colon >= len(line) || line[colon] != ':' {
		return nil, s.fail(colon, "a colon")
	}
	if set == nil {
		return &unwanted, colon + 1
	}
	previous.next = s.learn(s.r, set, line[pos+1:end], `"`, `":`)
	*hint = previous.next
	return previous.next, colon + 1
}

// stringEnd returns where the string that opens at pos closes, or the end of the line.
func (s *jsonScanner) stringEnd(pos int) (end int, escaped bool) {
	if end = indexNear(s.line, pos+1, '"'); end <= s.backslash {
		return end, false
	}
	end = closingQuote(s.line, pos+1)
	s.backslash = indexFrom(s.line, end, '\\')
	return end, true
}

// value reads the value of k, inside depth objects and arrays.
func (s *jsonScanner) value(pos int, k *key, depth int) (span, int) {
	line := s.line
	if pos = skipSpace(line, pos); pos >= len(line) {
		return null, s.fail(pos, "a value")
	}
	end := pos
	switch b := line[pos]; {
	case isNumeric[b]:
		end = numberEnd(line, pos)
	case b == '"':
		end, escaped := s.stringEnd(pos)
		if end == len(line) {
			return null, s.fail(end, "a closing quote")
		}
		value := textAt(pos+1, end)
		if escaped && (k.slot != noSlot || depth == 1 && s.r != nil && s.r.layout.gathers) {
			value = s.r.unescaped(value)
		}
		return value, end + 1
	case (b == '{' || b == '[') && depth == MaxDepth:
		return null, s.fail(pos, tooDeep)
	case b == '{':
		end = s.object(pos, k.inner, depth+1)
	case b == '[':
		end = s.array(pos, k.inner, depth+1, nil)
	case bytes.HasPrefix(line[pos:], []byte("null")):
		return null, pos + len("null")
	case bytes.HasPrefix(line[pos:], []byte("true")):
		end += len("true")
	case bytes.HasPrefix(line[pos:], []byte("false")):
		end += len("false")
	default:
		return null, s.fail(pos, "a value")
	}
	return span{start: uint32(pos), end: uint32(end), kind: Literal}, end
}

func numberEnd(line []byte, pos int) int {
	for pos < len(line) && isNumeric[line[pos]] {
		pos++
	}
	return pos
}

var isNumeric = func() (table [256]bool) {
	for _, b := range "0123456789+-.eE" {
		table[b] = true
	}
	return table
}()

// array reads the array at pos. In a path, an item's key is its index.
func (s *jsonScanner) array(pos int, set *keySet, depth int, items *[]Item) int {
	line := s.line
	if pos = skipSpace(line, pos+1); pos < len(line) && line[pos] == ']' {
		return pos + 1
	}
	for index := 0; ; index++ {
		k := &unwanted
		if set != nil && index < maxIndex {
			var digits [4]byte
			k = s.learn(s.r, set, strconv.AppendInt(digits[:0], int64(index), 10), `"`, `":`)
		}
		if items != nil {
			s.keyCount = 0 // Each item is an event of its own.
		}
		var value span
		if value, pos = s.value(pos, k, depth); pos == failed {
			return failed
		}
		if k.slot != noSlot {
			s.r.spans[k.slot] = value
		}
		if items != nil {
			*items = append(*items, Item{value})
		}
		if pos = skipSpace(line, pos); pos < len(line) && line[pos] == ']' {
			return pos + 1
		} else if pos >= len(line) || line[pos] != ',' {
			return s.fail(pos, "a comma or ]")
		}
		pos++
	}
}

// maxIndex is how many items of an array a path can reach.
const maxIndex = 100
