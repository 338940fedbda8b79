package topology

import (
	"fmt"
	"reflect"
	"strconv"
)

// A TaskState is one value that belongs to a task and to no key. It is saved as the values of a [State] are.
type TaskState[V any] struct {
	state *State[V]
	key   []byte
}

// OpenTaskState returns the task's named value, as of the last checkpoint. Unlike keys, such values cannot be divided
// among other tasks, so a start with another parallelism is refused.
func OpenTaskState[V any](task *Task, name string) (*TaskState[V], error) {
	key, err := ownKey(task)
	if err != nil {
		return nil, err
	}
	state, err := openState[V](task, name, perTask(reflect.TypeFor[V]().Kind().String(), task))
	return &TaskState[V]{state: state, key: key}, err
}

// Value returns the value, which starts as zero, for reading and changing during the current call.
func (s *TaskState[V]) Value() *V { return s.state.Update(s.key) }

func perTask(what string, task *Task) string {
	return fmt.Sprintf("%s for each of %d tasks", what, task.Count)
}

// ownKey returns the first number whose key group is the task's.
func ownKey(task *Task) ([]byte, error) {
	if task.Count > KeyGroups {
		return nil, fmt.Errorf("at most %d tasks can keep state", KeyGroups)
	}
	for number := 0; ; number++ {
		if key := []byte(strconv.Itoa(number)); Owner(KeyGroup(key), task.Count) == task.Index {
			return key, nil
		}
	}
}
