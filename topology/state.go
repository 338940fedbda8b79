package topology

import (
	"fmt"
	"iter"
	"reflect"
	"slices"
	"unsafe"

	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/tuple"
)

// State is a map from keys to values of type V that the engine saves in its checkpoints, so that each
// tuple changes it exactly once. Values are saved as JSON, so a struct's fields must be exported, unless *V
// is an encoding.BinaryAppender and an encoding.BinaryUnmarshaler. Fields may be added later; a saved value
// with a field that V no longer has is refused. Strings keep every byte, UTF-8 or not. NaN or an infinity
// inside a struct, map or slice cannot be saved, and ends the run with an error that names its key.
//
// A task may use only the keys that a Fields grouping sends to it: take them from Key, and set
// [Basic.Keyed]. A bolt with one task may use any keys.
type State[V any] struct {
	task    *Task
	entries map[string]*stateEntry[V]
	groups  [KeyGroups]stateGroup[V]
	size    int
	keyed   *tuple.Schema
	fields  []int
	scratch []byte
}

type stateGroup[V any] struct {
	members []*stateEntry[V]
	changed []*stateEntry[V]
}

type stateEntry[V any] struct {
	key     string
	value   V
	size    int32
	place   int32 // among its group's members
	group   uint8
	changed bool
	saved   bool
	deleted bool
}

// entryOverhead is roughly what an entry's places in the map and in its group cost.
const entryOverhead = 48

var errNoKey = option.Errorf("input", "needs the fields grouping, which names the key of the bolt's state")

// OpenState returns the task's share of the bolt's named state, as of the last checkpoint.
func OpenState[V any](task *Task, name string) (*State[V], error) {
	by := keyFields(task, nil)
	if by == nil && task.Count > 1 {
		return nil, option.Errorf("input", "needs the fields grouping, since the bolt keeps state by key and has %d tasks", task.Count)
	}
	return openState[V](task, name, fmt.Sprintf("%s by %v", reflect.TypeFor[V]().Kind(), by))
}

func openState[V any](task *Task, name, layout string) (*State[V], error) {
	if err := checkSavable[V](); err != nil {
		return nil, fmt.Errorf("state %q: %w", name, err)
	}
	state := &State[V]{task: task, entries: map[string]*stateEntry[V]{}}
	return state, task.Restore(name, layout, (*stateLog[V])(state))
}

// Of returns the value for t's key, as Update does.
func (s *State[V]) Of(t tuple.Tuple) *V { return s.Update(s.Key(t)) }

// Key returns the key of t under the Fields grouping that it came by, valid until the next call.
// [KeyValues] takes a key apart.
func (s *State[V]) Key(t tuple.Tuple) []byte {
	if schema := t.Frame().Schema(); schema != s.keyed {
		s.keyed, s.fields = nil, s.fields[:0]
		names := keyFields(s.task, schema)
		if names == nil {
			s.task.lacksKey = true
			panic(errNoKey)
		}
		for _, name := range names {
			i, err := schema.Lookup(name)
			must(err)
			s.fields = append(s.fields, i)
		}
		s.keyed = schema
	}
	s.scratch = t.Frame().AppendKey(s.scratch[:0], t.Row(), s.fields)
	return s.scratch
}

// keyFields returns the fields that the input with the given schema is grouped by, or else those of the first
// input that has a Fields grouping.
func keyFields(task *Task, schema *tuple.Schema) (names []string) {
	for _, input := range task.Inputs {
		if input.Grouping.Kind == KindFields && (names == nil || input.Schema == schema) {
			names = input.Grouping.Fields
		}
	}
	return names
}

// KeyValues returns the text of each field in a key from [State.Key]. A null is empty.
func KeyValues(key []byte) []string {
	var values []string
	for len(key) > 0 {
		var text []byte
		key, text = tuple.CutKey(key)
		values = append(values, string(text))
	}
	slices.Reverse(values)
	return values
}

// Len returns the number of the task's keys.
func (s *State[V]) Len() int { return len(s.entries) }

// Get returns the value of key, for reading.
func (s *State[V]) Get(key []byte) (value V, found bool) {
	if entry := s.entries[string(key)]; entry != nil {
		return entry.value, true
	}
	return value, false
}

// Update returns the value of key, zero if it is new, for changing during the current call.
func (s *State[V]) Update(key []byte) *V {
	entry := s.entries[string(key)]
	if entry == nil {
		group := KeyGroup(key)
		if Owner(group, s.task.Count) != s.task.Index {
			panic(fmt.Errorf("key %q belongs to another task: group the bolt's inputs by the fields of its state's key", string(key)))
		}
		entry = s.add(group, string(key))
	}
	s.touch(entry)
	return &entry.value
}

// Delete removes key.
func (s *State[V]) Delete(key []byte) {
	if entry := s.entries[string(key)]; entry != nil {
		s.remove(entry)
		s.touch(entry)
	}
}

// All yields the task's keys and values, for reading. Keys may be updated and deleted meanwhile.
func (s *State[V]) All() iter.Seq2[[]byte, V] {
	return func(yield func([]byte, V) bool) {
		for key, entry := range s.entries {
			if !yield([]byte(key), entry.value) {
				return
			}
		}
	}
}

func (s *State[V]) add(group int, key string) *stateEntry[V] {
	members := &s.groups[group].members
	entry := &stateEntry[V]{key: key, group: uint8(group), place: int32(len(*members))}
	s.entries[key] = entry
	*members = append(*members, entry)
	return entry
}

func (s *State[V]) remove(entry *stateEntry[V]) {
	group := &s.groups[entry.group]
	last := len(group.members) - 1
	group.members[last].place = entry.place
	group.members[entry.place] = group.members[last]
	group.members = slices.Delete(group.members, last, last+1)
	delete(s.entries, entry.key)
	entry.deleted = true
	s.size -= int(entry.size)
}

// measure counts an entry's memory afresh. A value that saves itself is taken to be as large as what it saved.
func (s *State[V]) measure(entry *stateEntry[V], savedSize int) {
	size := entryOverhead + allocated(int(unsafe.Sizeof(*entry))) + allocated(len(entry.key))
	if _, savesItself := any(&entry.value).(binaryValue); savesItself {
		size += savedSize
	} else {
		size += max(referredSize(reflect.ValueOf(&entry.value).Elem()), savedSize-int(unsafe.Sizeof(entry.value)))
	}
	s.size += size - int(entry.size)
	entry.size = int32(size)
}

func (s *State[V]) touch(entry *stateEntry[V]) {
	if !entry.changed {
		group := &s.groups[entry.group]
		entry.changed = true
		group.changed = append(group.changed, entry)
	}
}
