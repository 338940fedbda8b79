package topology

import (
	"cmp"
	"errors"
	"time"

	"github.com/downspout-go/downspout/tuple"
)

// Timing is the clock of a [ProcessInTime] bolt. The zero Timing is event time, the field tuple.TimeField.
type Timing struct {
	// ByArrival goes by the wall clock instead, and executes each tuple as it comes.
	ByArrival bool
	// Lateness is how far out of order tuples may come in event time: a minute unless set, or option.None.
	// A later one is a dead letter.
	Lateness time.Duration
	// Expiry, if set, deletes a key's value and its timers that long after its last tuple.
	Expiry time.Duration
}

const defaultLateness = time.Minute

func (t Timing) lateness() time.Duration { return max(cmp.Or(t.Lateness, defaultLateness), 0) }

// A Key is one key of a [ProcessInTime] bolt, during one call.
type Key[V any] struct {
	// Value is the key's saved value, which starts as zero.
	Value *V

	values   *State[V]
	timeline *timeline
	key      []byte
}

// Fields returns the text of each field of the key. A null is empty.
func (k *Key[V]) Fields() []string { return KeyValues(k.key) }

// Now returns the time of the tuple or the timer that is being executed.
func (k *Key[V]) Now() time.Time { return time.Unix(0, k.timeline.now).UTC() }

// SetTimer has the bolt's timer function called for the key, once, at the given time. A key may have many timers.
func (k *Key[V]) SetTimer(at time.Time) { k.timeline.setTimer(k.key, at.UnixNano()) }

// ClearTimers cancels all of the key's timers.
func (k *Key[V]) ClearTimers() { k.timeline.clearTimers(k.key) }

// Delete removes the key's value and its timers. Later changes to Value in this call are not saved.
func (k *Key[V]) Delete() {
	k.values.Delete(k.key)
	k.timeline.forget(k.key)
}

// ProcessInTime is [ProcessByKey] with timers, and with values that expire. Timers are saved with the values.
// OnTimer may be nil if onTuple sets none.
//
// In event time, a tuple waits until the watermark is Lateness past it. Tuples and timers are then executed in order
// of time, timers first, so the results do not depend on the pace or the order in which tuples came. When all input
// has ended, the timers that are left are called at once; those that such a call sets are dropped.
//
// An error from onTuple counts as in [TupleExecutor]. One from onTimer ends the run, unless it is [Temporary].
func ProcessInTime[In, V, Out any](
	timing Timing,
	onTuple func(in In, key *Key[V], emit func(Out)) error,
	onTimer func(key *Key[V], emit func(Out)) error,
) *Basic {
	bolt := newStructBolt(func(task *Task, s *structs[In, Out]) (TupleExecutor, error) {
		values, err := OpenState[V](task, valuesState)
		if err != nil {
			return nil, err
		}
		k := &keyedInTime[In, V, Out]{structs: s, onTuple: onTuple, onTimer: onTimer}
		line, err := openTimeline(task, timing, k)
		k.key = Key[V]{values: values, timeline: line}
		return line, err
	})
	bolt.Keyed = true
	bolt.goBy(timing)
	return bolt
}

// goBy has the bolt ask for event time, and check that it gets it.
func (b *Basic) goBy(timing Timing) {
	if timing.ByArrival {
		return
	}
	b.reads = append(b.reads, tuple.Field{Name: tuple.TimeField, Type: tuple.Time})
	b.declare = append(b.declare, func(d *Declaration) error {
		for _, schema := range d.schemas() {
			if i := schema.Index(tuple.TimeField); i < 0 || schema.Fields()[i].Type != tuple.Time {
				return errors.New("it goes by event time, so each input needs the field time, of type time")
			}
		}
		return nil
	})
}

// keyedInTime is the author's functions, as a timeline calls them.
type keyedInTime[In, V, Out any] struct {
	*structs[In, Out]
	onTuple func(In, *Key[V], func(Out)) error
	onTimer func(*Key[V], func(Out)) error
	key     Key[V]
}

func (k *keyedInTime[In, V, Out]) keyOf(t tuple.Tuple) []byte { return k.key.values.Key(t) }

func (k *keyedInTime[In, V, Out]) open(key []byte) *Key[V] {
	k.key.key = key
	k.key.Value = k.key.values.Update(key)
	return &k.key
}

func (k *keyedInTime[In, V, Out]) execute(key []byte, t tuple.Tuple, out *Emitter) (keep bool, err error) {
	in, err := k.read(t, out)
	if err != nil {
		return false, err
	}
	k.key.timeline.renew(key)
	return false, k.onTuple(*in, k.open(key), k.emit)
}

func (k *keyedInTime[In, V, Out]) fire(key []byte, out *Emitter) error {
	if k.onTimer == nil {
		return errors.New("a timer was set, and ProcessInTime was given no function for it")
	}
	k.out = out
	return k.onTimer(k.open(key), k.emit)
}

func (k *keyedInTime[In, V, Out]) expire(key []byte) { k.key.values.Delete(key) }
