package topology

import (
	"encoding/binary"
	"errors"
	"fmt"
)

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
	for _, entry := range l.groups[group].members {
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
	dst, err := appendValue(dst, &entry.value)
	if err != nil {
		panic(fmt.Errorf("save the value of key %q: %w", entry.key, err))
	}
	binary.LittleEndian.PutUint32(dst[start-4:], uint32(len(dst)-start))
	(*State[V])(l).measure(entry, len(dst)-start)
	return dst
}

func (l *stateLog[V]) Load(group int, saved []byte) error {
	state := (*State[V])(l)
	for len(saved) > 0 {
		key, rest, keyOK := cutRecord(saved)
		value, rest, valueOK := cutRecord(rest)
		if !keyOK || !valueOK {
			return errors.New("a record is cut short")
		}
		saved = rest
		if old := state.entries[string(key)]; old != nil {
			state.remove(old)
		}
		if value == nil {
			continue
		}
		entry := state.add(group, string(key))
		entry.saved = true
		if err := readValue(value, &entry.value); err != nil {
			return fmt.Errorf("the value of key %q: %w", key, err)
		}
		state.measure(entry, len(value))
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
