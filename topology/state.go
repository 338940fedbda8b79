package topology

import (
	"encoding"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"reflect"

	"github.com/downspout-go/downspout/tuple"
)

// State is a map from keys to values of type V that the engine saves in its checkpoints, so that each
// tuple changes it exactly once. Values are saved as JSON, unless *V is an encoding.BinaryAppender and an
// encoding.BinaryUnmarshaler.
//
// A task may use only the keys that a Fields grouping sends to it: take them from Key. A bolt with one
// task may use any keys.
type State[V any] struct {
	task    *Task
	groups  [KeyGroups]stateGroup[V]
	size    int
	keyed   *tuple.Schema
	fields  []int
	scratch []byte
}

type stateGroup[V any] struct {
	entries map[string]*stateEntry[V]
	changed []*stateEntry[V]
}

type stateEntry[V any] struct {
	key     string
	value   V
	size    int32
	changed bool
	saved   bool
	deleted bool
}

// entryOverhead is roughly what the map and the entry cost beyond the key and the value.
const entryOverhead = 80

// OpenState returns the task's share of the bolt's named state, as of the last checkpoint.
func OpenState[V any](task *Task, name string) (*State[V], error) {
	state := &State[V]{task: task}
	var by []string
	if len(task.Inputs) > 0 && task.Inputs[0].Grouping.Kind == KindFields {
		by = task.Inputs[0].Grouping.Fields
	}
	layout := fmt.Sprintf("%s by %v", reflect.TypeFor[V]().Kind(), by)
	return state, task.Restore(name, layout, (*stateLog[V])(state))
}

// Key returns the key of t under the Fields grouping of the bolt's first input, valid until the next call.
func (s *State[V]) Key(t tuple.Tuple) []byte {
	if schema := t.Frame().Schema(); schema != s.keyed {
		s.keyed, s.fields = schema, s.fields[:0]
		for _, name := range s.task.Inputs[0].Grouping.Fields {
			s.fields = append(s.fields, schema.Index(name))
		}
	}
	s.scratch = t.Frame().AppendKey(s.scratch[:0], t.Row(), s.fields)
	return s.scratch
}

// Get returns the value of key, for reading.
func (s *State[V]) Get(key []byte) (value V, found bool) {
	if entry := s.groups[KeyGroup(key)].entries[string(key)]; entry != nil {
		return entry.value, true
	}
	return value, false
}

// Update returns the value of key, zero if it is new, for changing during the current call.
func (s *State[V]) Update(key []byte) *V {
	index := KeyGroup(key)
	group := &s.groups[index]
	entry := group.entries[string(key)]
	if entry == nil {
		if Owner(index, s.task.Count) != s.task.Index {
			panic(fmt.Errorf("key %q belongs to another task: group the bolt's inputs by the fields of its state's key", key))
		}
		entry = s.add(group, string(key))
	}
	group.touch(entry)
	return &entry.value
}

// Delete removes key.
func (s *State[V]) Delete(key []byte) {
	group := &s.groups[KeyGroup(key)]
	if entry := group.entries[string(key)]; entry != nil {
		s.remove(group, entry)
		group.touch(entry)
	}
}

// All yields the task's keys and values, for reading. Keys may be updated and deleted meanwhile.
func (s *State[V]) All() iter.Seq2[[]byte, V] {
	return func(yield func([]byte, V) bool) {
		for i := range s.groups {
			for key, entry := range s.groups[i].entries {
				if !yield([]byte(key), entry.value) {
					return
				}
			}
		}
	}
}

func (s *State[V]) add(group *stateGroup[V], key string) *stateEntry[V] {
	if group.entries == nil {
		group.entries = map[string]*stateEntry[V]{}
	}
	entry := &stateEntry[V]{key: key}
	group.entries[key] = entry
	s.resize(entry, 0)
	return entry
}

func (s *State[V]) remove(group *stateGroup[V], entry *stateEntry[V]) {
	delete(group.entries, entry.key)
	entry.deleted = true
	s.size -= int(entry.size)
}

func (s *State[V]) resize(entry *stateEntry[V], savedSize int) {
	size := entryOverhead + len(entry.key) + savedSize
	s.size, entry.size = s.size+size-int(entry.size), int32(size)
}

func (g *stateGroup[V]) touch(entry *stateEntry[V]) {
	if !entry.changed {
		entry.changed = true
		g.changed = append(g.changed, entry)
	}
}

// stateLog is a State as the engine sees it. A record is a key and a value, each after its length as a
// uint32; a deleted key has the length tombstone and no value.
type stateLog[V any] State[V]

const tombstone = 1<<32 - 1

func (l *stateLog[V]) Size() int { return l.size }

func (l *stateLog[V]) AppendChanges(dst []byte, group int) []byte {
	for _, entry := range l.groups[group].changed {
		if entry.saved || !entry.deleted {
			dst = l.appendEntry(dst, entry)
		}
	}
	l.groups[group].changed = nil
	return dst
}

func (l *stateLog[V]) AppendAll(dst []byte, group int) []byte {
	for _, entry := range l.groups[group].entries {
		dst = l.appendEntry(dst, entry)
	}
	l.groups[group].changed = nil
	return dst
}

func (l *stateLog[V]) appendEntry(dst []byte, entry *stateEntry[V]) []byte {
	entry.changed, entry.saved = false, true
	dst = append(binary.LittleEndian.AppendUint32(dst, uint32(len(entry.key))), entry.key...)
	dst = binary.LittleEndian.AppendUint32(dst, tombstone)
	if entry.deleted {
		return dst
	}
	start := len(dst)
	var err error
	if appender, ok := any(&entry.value).(binaryValue); ok {
		dst, err = appender.AppendBinary(dst)
	} else {
		var text []byte
		text, err = json.Marshal(&entry.value)
		dst = append(dst, text...)
	}
	if err != nil {
		panic(fmt.Errorf("save the value of key %q: %w", entry.key, err))
	}
	binary.LittleEndian.PutUint32(dst[start-4:], uint32(len(dst)-start))
	(*State[V])(l).resize(entry, len(dst)-start)
	return dst
}

type binaryValue interface {
	encoding.BinaryAppender
	encoding.BinaryUnmarshaler
}

func (l *stateLog[V]) Load(index int, saved []byte) error {
	state, group := (*State[V])(l), &l.groups[index]
	for len(saved) > 0 {
		key, rest, keyOK := cutRecord(saved)
		value, rest, valueOK := cutRecord(rest)
		if !keyOK || !valueOK {
			return errors.New("a record is cut short")
		}
		saved = rest
		if old := group.entries[string(key)]; old != nil {
			state.remove(group, old)
		}
		if value == nil {
			continue
		}
		entry := state.add(group, string(key))
		entry.saved = true
		state.resize(entry, len(value))
		var err error
		if unmarshaler, ok := any(&entry.value).(binaryValue); ok {
			err = unmarshaler.UnmarshalBinary(value)
		} else {
			err = json.Unmarshal(value, &entry.value)
		}
		if err != nil {
			return fmt.Errorf("the value of key %q: %w", key, err)
		}
	}
	return nil
}

// cutRecord returns nil for a tombstone.
func cutRecord(data []byte) (record, rest []byte, ok bool) {
	if len(data) < 4 {
		return nil, nil, false
	}
	size, data := int(binary.LittleEndian.Uint32(data)), data[4:]
	if size == tombstone {
		return nil, data, true
	}
	if size > len(data) {
		return nil, nil, false
	}
	return data[:size], data[size:], true
}
