package graph

import (
	"cmp"
	"errors"
	"slices"
	"sync"

	"github.com/downspout-go/downspout/engine/internal/eventtime"
	"github.com/downspout-go/downspout/internal/checkpoint"
	"github.com/downspout-go/downspout/internal/rows"
	"github.com/downspout-go/downspout/tuple"
)

// A task whose call has failed for now must not hold up the waves, which serve every other task too. So while it
// retries, a stand-in goroutine empties its queue into a list of parked work, and answers the barriers. Checkpoints
// save the parked frames as held tuples. The spouts above the task pause, so the list stays short.
type wait struct {
	mu     sync.Mutex
	parked []envelope // the task does these before anything in its queue
	bytes  int

	// turn is held by the stand-in while it is at a barrier, and by the task while it changes what a checkpoint saves.
	// So an attempt that only hangs on a dead server delays no wave.
	turn       chan struct{}
	hasStandIn bool // this and the next two are the task's own
	hasTurn    bool
	isTroubled bool

	saved []*parkedRecord // those that the last checkpoint listed
}

// A parkedRecord is a parked frame as it has been saved. It has no rows if spouts track them all.
type parkedRecord struct{ checkpoint.Held }

func (w *wait) putFirst(message envelope) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.parked = slices.Insert(w.parked, 0, message)
	w.bytes += message.size
}

func (w *wait) putLast(message envelope) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.parked = append(w.parked, message)
	w.bytes += message.size
}

func (w *wait) takeFirst() (message envelope, found bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.parked) == 0 {
		return envelope{}, false
	}
	message = w.parked[0]
	w.parked = slices.Delete(w.parked, 0, 1)
	w.bytes -= message.size
	return message, true
}

func (w *wait) first() envelope {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.parked[0]
}

func (w *wait) size() int64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	return int64(w.bytes)
}

func (w *wait) takeTurn() {
	if w.hasStandIn && !w.hasTurn {
		w.turn <- struct{}{}
		w.hasTurn = true
	}
}

func (w *wait) endTurn() {
	if w.hasTurn {
		w.hasTurn = false
		<-w.turn
	}
}

// A bolt that is only busy goes on being given frames, so that it can work ahead, until it has this many parked,
// or this many rows.
const (
	crowdOfFrames = 64
	crowdOfRows   = 2 * tuple.FrameRows
)

func (w *wait) isCrowded() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	count := 0
	for _, message := range w.parked {
		if message.frame != nil {
			count += message.frame.Len()
		}
	}
	return len(w.parked) >= crowdOfFrames || count >= crowdOfRows
}

// earliest returns the earliest time in a field of the parked frames, or EndOfTime.
func (w *wait) earliest(field string) int64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	earliest := int64(eventtime.EndOfTime)
	for _, message := range w.parked {
		if message.frame != nil {
			earliest = min(earliest, eventtime.Earliest(message.frame, field))
		}
	}
	return earliest
}

// takeUnseen returns the parked frames after the first that it has not returned before.
func (w *wait) takeUnseen() (frames []*tuple.Frame) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for i := 1; i < len(w.parked); i++ {
		if message := &w.parked[i]; message.frame != nil && !message.previewed {
			message.previewed = true
			frames = append(frames, message.frame)
		}
	}
	return frames
}

// handOver gives up the turns of the parked frames, and takes out a barrier that is parked behind them, if any is.
func (w *wait) handOver(turns *turns) (parked *barrier) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, message := range w.parked {
		turns.pass(message.turn)
		parked = cmp.Or(parked, message.barrier)
	}
	w.parked = slices.DeleteFunc(w.parked, func(message envelope) bool { return message.barrier != nil })
	return parked
}

// waitOut retries work until it is done, or the run is over.
func (t *boltTask) waitOut(last *setback) {
	w := &t.wait
	w.putFirst(last.rest)
	defer t.startStandIn()()
	for t.awaitRetry(last.cause) {
		if t.keepsState || t.batch != nil || t.holds.count > 0 {
			w.takeTurn() // The Executor changes these as it goes, and not only when its output is sent.
		}
		var err error
		if last, err = t.retryFirst(); err != nil {
			t.fail(err)
			return
		}
		if last == nil {
			return
		}
		w.endTurn()
	}
}

// retryFirst attempts the first piece of parked work, and leaves what remains of it in its place.
func (t *boltTask) retryFirst() (*setback, error) {
	w := &t.wait
	first := w.first()
	if first.frame != nil { // Other goroutines read the frame for as long as it is parked, so it must not be recycled yet.
		first.frame.Retain()
		defer first.frame.Release()
	}
	last, err := t.process(first)
	if err != nil || last != nil && last.untouched {
		return last, err
	}
	w.takeTurn()
	w.takeFirst()
	t.node.graph.run.Active.Store(true)
	if last != nil {
		w.putFirst(last.rest)
	}
	return last, nil
}

// awaitRetry returns false if the run is over.
func (t *boltTask) awaitRetry(cause error) bool {
	life := t.node.graph.run.Life
	if busy, isBusy := errors.AsType[*rows.Busy](cause); isBusy {
		for _, frame := range t.wait.takeUnseen() {
			busy.Preview(t.node.merge(frame))
		}
		busy.Await()
		return life.Err() == nil
	}
	if !t.wait.isTroubled {
		t.wait.isTroubled = true
		t.node.troubled.Add(1)
	}
	return t.outage.Failed(life, cause) == nil
}

func (t *boltTask) startStandIn() (stop func()) {
	w, r := &t.wait, t.node.graph.run
	w.hasStandIn = true
	t.node.waiting.Add(1)
	stopping, stopped := make(chan struct{}), make(chan struct{})
	parked := w.handOver(t.node.turns)
	go func() {
		defer close(stopped)
		if parked == nil || t.answerInstead(parked, stopping) {
			t.standIn(stopping)
		}
	}()
	return func() {
		close(stopping)
		<-stopped
		w.endTurn()
		w.hasStandIn = false
		t.node.waiting.Add(-1)
		if w.isTroubled {
			w.isTroubled = false
			t.node.troubled.Add(-1)
		}
		r.Budget.Room.Raise()
		r.MayEnd.Raise()
	}
}

func (t *boltTask) standIn(stopping <-chan struct{}) {
	w := &t.wait
	// Only a bolt above that fans out can send more than this. It then has to wait, and so do the waves.
	limit := t.node.graph.run.Budget.Limit() / 2
	for w.size() < limit {
		var message envelope
		select {
		case message = <-t.queue:
		case <-stopping:
			return
		}
		if message.barrier == nil {
			t.node.turns.pass(message.turn)
			w.putLast(message)
		} else if !t.answerInstead(message.barrier, stopping) {
			return
		}
	}
}

// answerInstead is the stand-in's part in a wave. It returns false if it has left the barrier to the task.
func (t *boltTask) answerInstead(b *barrier, stopping <-chan struct{}) bool {
	w := &t.wait
	select {
	case w.turn <- struct{}{}:
	case <-stopping:
		w.putLast(envelope{barrier: b})
		return false
	}
	if err := t.standStill(b, true); err != nil {
		t.fail(err)
	}
	<-w.turn
	return true
}

// saveParked adds the newly parked frames to blob, and returns the records of them all.
func (t *boltTask) saveParked(draft *checkpoint.Draft, blob *checkpoint.Blob) (records []checkpoint.Held) {
	w := &t.wait
	w.mu.Lock()
	defer w.mu.Unlock()
	var saved []*parkedRecord
	for i := range w.parked {
		message := &w.parked[i]
		if message.frame == nil {
			continue
		}
		if message.record == nil {
			message.record = t.recordParked(*message, blob)
		}
		if message.record.Rows > 0 {
			saved = append(saved, message.record)
			records = append(records, message.record.Held)
		}
	}
	draft.ChangedIf(!slices.Equal(saved, w.saved))
	w.saved = saved
	return records
}

// recordParked leaves out tracked tuples, which their spouts emit again.
func (t *boltTask) recordParked(message envelope, blob *checkpoint.Blob) *parkedRecord {
	// A copy, since the frame may be finished and recycled while the checkpoint is being written.
	frame := message.frame.Schema().NewFrame()
	for row := range message.frame.Len() {
		if len(message.trees.Of(row)) == 0 {
			frame.AppendRange(message.frame, row, row+1)
		}
	}
	if frame.Len() == 0 {
		return new(parkedRecord)
	}
	return &parkedRecord{t.recordHeld(message.input, frame, blob)}
}
