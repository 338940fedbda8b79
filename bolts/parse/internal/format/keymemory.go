package format

import (
	"strings"
	"unsafe"
)

// maxLearnt bounds the bytes of keys that a scanner remembers. Past it, the scanner starts afresh.
const maxLearnt = 2 << 20

// A key is one that the scanner has met. Keys mostly come in the same order, so each remembers the one
// that followed it, and reading the next key is one comparison.
type key struct {
	lead  literal // as written, up to its value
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
	hints [1024]*key // the last key with each hash, for when the order changes
}

// hint returns where to look for the key at pos, which ends at the first stop.
func (s *keySet) hint(line []byte, pos int, stop byte) **key {
	if pos+16 > cap(line) {
		return &s.hints[0]
	}
	first, second := wordAt(line, pos), wordAt(line, pos+8)
	inFirst, inSecond := marks(first, stop), marks(second, stop)
	if inFirst != 0 {
		second = 0
	}
	hash := first&((inFirst-1)&^inFirst) + 31*(second&((inSecond-1)&^inSecond))
	return &s.hints[hash*0x9e3779b97f4a7c15>>54]
}

// A keyMemory is the keys that a scanner has met.
type keyMemory struct {
	top    *keySet
	learnt int
}

// root returns the keys of a line's top level.
func (m *keyMemory) root() *keySet {
	if m.top == nil || m.learnt > maxLearnt {
		m.top, m.learnt = &keySet{keys: map[string]*key{}}, 0
	}
	return m.top
}

// learn returns the key of set that is written as spelt, between before and after.
func (m *keyMemory) learn(r *Record, set *keySet, spelt []byte, before, after string) *key {
	if k := set.keys[string(spelt)]; k != nil {
		return k
	}
	m.learnt += int(unsafe.Sizeof(key{})) + 3*len(spelt)
	k := &key{lead: newLiteral(before + string(spelt) + after), name: string(appendUnescaped(nil, spelt))}
	k.slot = r.slotOf(set.path + k.name)
	inside := set.path + k.name + "."
	for _, path := range r.layout.paths {
		if k.inner == nil && strings.HasPrefix(path, inside) {
			k.inner = &keySet{path: inside, keys: map[string]*key{}}
			m.learnt += int(unsafe.Sizeof(keySet{}))
		}
	}
	set.keys[string(spelt)] = k
	return k
}
