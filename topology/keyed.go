package topology

import "github.com/zeebo/xxh3"

// KeyGroups is the number of parts that keyed state is split into. Whole groups move between tasks, so
// state survives a change of parallelism. The number and the hash are part of the saved format.
const KeyGroups = 256

// KeyGroup returns the group of a key made by [tuple.Frame.AppendKey] from a Fields grouping's fields.
func KeyGroup(key []byte) int { return int(xxh3.Hash(key) % KeyGroups) }

// Owner returns which of a bolt's tasks holds a key group.
func Owner(group, tasks int) int { return group % tasks }

// KeyedState is one task's share of a bolt's state, saved as a log for each key group that the task owns.
// The engine calls it on the task's goroutine. [State] is the ready-made one; a bolt implements its own
// to choose how its data is laid out.
type KeyedState interface {
	// AppendChanges appends what has changed in the group since it was last appended, often nothing.
	AppendChanges(dst []byte, group int) []byte
	// AppendAll appends the whole group, which replaces its log. The engine does this for a few groups at a time.
	AppendAll(dst []byte, group int) []byte
	// Load applies what one of those calls appended, in the order of the calls. It must not keep saved.
	Load(group int, saved []byte) error
	// Size returns roughly the bytes of memory in use, quickly.
	Size() int
}
