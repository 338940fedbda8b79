package format

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
)

// MaxDepth is how deep JSON objects and arrays may nest.
const MaxDepth = 64

// maxLearnt bounds the bytes of keys that a scanner remembers. Past it, the scanner starts afresh.
const maxLearnt = 1 << 20

var (
	tooDeep     = fmt.Sprintf("JSON that nests at most %d deep", MaxDepth)
	tooManyKeys = fmt.Sprintf("at most %d keys", MaxKeys)
)

func newJSON(name string) *Layout {
	l := newKeyed(name)
	l.JSON = true
	l.newScanner = func() scanner { return &jsonScanner{} }
	return l
}

// A key is one that the scanner has met. Keys mostly come in the same order, so each remembers the one
// that followed it, and reading the next key is one comparison.
type key struct {
	lead  literal // as written, with its quotes and colon
	next  *key
	slot  int
	inner *keySet // nil unless something inside its value is wanted
	name  string
}

// A keySet is the keys met in the objects at one path.
type keySet struct {
	path  string // ends in a dot, or is empty
	start key    // leads to the first key
	keys  map[string]*key
}

// A jsonScanner reads JSON as web servers write it: nginx puts \xHH and control characters in strings,
// and a bare dash or 000 where a number belongs. Its methods return where they stopped, or failed.
type jsonScanner struct {
	r        *Record
	line     []byte
	escaped  bool // the line has a backslash
	keyCount int
	root     *keySet
	learnt   int
	mismatch mismatch
}

const failed = -1

func (s *jsonScanner) fail(pos int, expected string) int {
	s.mismatch = mismatch{s.line, min(pos, len(s.line)), expected}
	return failed
}

func (s *jsonScanner) scan(r *Record, line []byte) (Fit, error) {
	if s.root == nil || s.learnt > maxLearnt {
		s.root, s.learnt = &keySet{keys: map[string]*key{}}, 0
	}
	s.r, s.line, s.escaped, s.keyCount = r, line, bytes.IndexByte(line, '\\') >= 0, 0
	pos := skipSpace(line, 0)
	if pos == len(line) || line[pos] != '{' {
		return 0, s.mismatch.set(r, line, pos, "a JSON object")
	}
	if pos = s.object(pos, s.root, 1); pos == failed {
		r.Reached = s.mismatch.at
		return 0, &s.mismatch
	}
	if pos = skipSpace(line, pos); pos < len(line) {
		return 0, s.mismatch.set(r, line, pos, "the end of the line")
	}
	return Exact, nil
}

// unwanted stands for every key of an object that nothing is wanted from.
var unwanted = key{slot: noSlot}

// object reads the object at pos. Without a set, it only checks it.
func (s *jsonScanner) object(pos int, set *keySet, depth int) int {
	line, k := s.line, &unwanted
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
		if next := k.next; next != nil && next.lead.at(line, pos) {
			k, pos = next, pos+len(next.lead.text)
		} else if k, pos = s.key(pos, set, k); pos == failed {
			return failed
		}
		var value span
		if pos < len(line) && line[pos] == '"' && !s.escaped {
			end := indexNear(line, pos+1, '"')
			value, pos = textAt(pos+1, end), end+1
		} else if value, pos = s.value(pos, k, depth); pos == failed {
			return failed
		}
		if depth == 1 && set != nil {
			s.r.put(k.name, k.slot, value)
		} else if k.slot != noSlot {
			s.r.spans[k.slot] = value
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
	if pos >= len(line) || line[pos] != '"' {
		return nil, s.fail(pos, "a key in quotes")
	}
	end := s.stringEnd(pos)
	colon := skipSpace(line, end+1)
	if colon >= len(line) || line[colon] != ':' {
		return nil, s.fail(colon, "a colon")
	}
	if set == nil {
		return &unwanted, colon + 1
	}
	previous.next = s.learn(set, line[pos+1:end])
	return previous.next, colon + 1
}

func (s *jsonScanner) stringEnd(pos int) int {
	if s.escaped {
		return closingQuote(s.line, pos+1)
	}
	return indexNear(s.line, pos+1, '"')
}

// learn returns the key of set that is written as spelt.
func (s *jsonScanner) learn(set *keySet, spelt []byte) *key {
	if k := set.keys[string(spelt)]; k != nil {
		return k
	}
	const overhead = 128
	s.learnt += overhead + len(spelt)
	k := &key{lead: newLiteral(`"` + string(spelt) + `":`), name: string(appendUnescaped(nil, spelt))}
	k.slot = s.r.slotOf(set.path + k.name)
	inside := set.path + k.name + "."
	for path := range s.r.layout.keys {
		if k.inner == nil && strings.HasPrefix(path, inside) {
			k.inner = &keySet{path: inside, keys: map[string]*key{}}
		}
	}
	set.keys[string(spelt)] = k
	return k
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
		for end < len(line) && isNumeric[line[end]] {
			end++
		}
	case b == '"':
		if end = s.stringEnd(pos); end == len(line) {
			return null, s.fail(end, "a closing quote")
		}
		value := textAt(pos+1, end)
		if s.escaped && (k.slot != noSlot || depth == 1 && s.r != nil && s.r.layout.gathers) {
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
			k = s.learn(set, strconv.AppendInt(digits[:0], int64(index), 10))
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
