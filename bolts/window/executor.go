package window

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/downspout-go/downspout/bolts/internal/keyed"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

type executor struct {
	*keyed.Clock
	bolt    *Bolt
	windows *windows
	kind    kind
	shape   keyed.Shape

	late     []int32 // rows for the late stream
	replayed []int32 // rows for further results

	// takesReplays is set if a replayed tuple that is late gives a further row, which must then be marked.
	takesReplays bool
	// earlyTurn counts the periods of the option early, and news says whether a tuple has come in this one.
	earlyTurn int64
	news      bool
}

func newExecutor(b *Bolt, task *topology.Task) (*executor, error) {
	e := &executor{bolt: b, shape: keyed.Shape{Grain: 1}, news: true}
	timing := keyed.Timing{Time: b.time, Expire: e.expire}
	span := spanSize
	switch {
	case b.Count > 0:
		e.shape.Layout = fmt.Sprintf("windows of %d tuples every %d", b.Count, cmp.Or(b.CountSlide, b.Count))
	case b.Gap > 0:
		e.shape = keyed.Shape{Layout: fmt.Sprintf("sessions with gaps of %s", b.Gap), Grain: keyed.Grain(b.Gap), Sorted: true}
		timing.Delay = int64(b.Gap)
	default:
		e.shape.Layout = b.spacing.String()
		timing.Delay = b.spacing.size.longest()
		timing.Expiries = int(b.spacing.panes + int64(b.Empty)/b.spacing.slide.longest())
		if b.spacing.panes == 1 {
			span = 0
		}
	}
	timing.Hold = timing.Delay
	summary, err := newSummary(b.Aggregates, task.Input, span)
	if err != nil {
		return nil, err
	}
	e.shape.Layout += fmt.Sprintf(" in %s time by %v: %s", b.time, b.By, summary.layout)
	e.shape.Head = summary.head
	e.shape.Scratch = summary
	table, err := keyed.Open(task, e.shape)
	if err != nil {
		return nil, err
	}
	e.Clock = keyed.NewClock(task, table, timing)
	e.windows = newWindows(table, newWriter(b, summary, task.Outputs[topology.Default]), e.Closed, statusFinal)
	e.windows.emptyFor = int64(b.Empty)
	e.kind = newKind(b, e.windows)

	if b.time.Clock == keyed.ByEvent && b.Count == 0 && len(task.Subscribers[Late]) == 0 {
		e.takesReplays = task.Outputs[topology.Default].Index(StatusField) >= 0
		e.Remedy = "a replay gives a further row for its window"
		if !e.takesReplays {
			e.Remedy += ", once the table has the String column " + StatusField + " to mark that row"
		}
	}
	if b.Early > 0 && b.time.Clock == keyed.ByEvent {
		task.TickEvery(min(b.Early/4, time.Second))
	}
	return e, nil
}

func (e *executor) Execute(_ context.Context, in *tuple.Frame, out topology.Output) error {
	table := e.windows.table
	keys := table.Keys(in, e.bolt.key)
	times := e.Times(in, out)
	faults := e.windows.read(in)
	e.kind.place(keys, times)
	e.late, e.replayed = e.late[:0], e.replayed[:0]
	e.news = true
	isReplay := e.takesReplays && in.IsReplayed()
	for row, time := range times {
		table.Prefetch(keys, row)
		e.BeginRow(row)
		switch {
		case faults != nil && faults[row] != nil:
			out.Reject(in.Tuple(row), faults[row])
		case time == keyed.NoTime, e.IsFuture(time):
			e.Refuse(in, row, out)
		case isReplay && e.HasEnded(keys[row]):
			e.replayed = append(e.replayed, int32(row))
		case e.kind.add(keys[row], row, time, out):
			e.windows.latest = max(e.windows.latest, time)
		case isReplay:
			e.replayed = append(e.replayed, int32(row))
		case e.Refuse(in, row, out):
			e.late = append(e.late, int32(row))
		}
	}
	keyed.Pass(in, e.late, out, Late)
	if len(e.replayed) > 0 {
		e.emitReplayed(in, times, out)
	}
	return nil
}

// emitReplayed puts the replayed rows that are late in windows of their own, and closes those at once.
func (e *executor) emitReplayed(in *tuple.Frame, times []int64, out topology.Output) {
	table := keyed.Unsaved(e.shape)
	neverClosed := func(keyed.Key) int64 { return keyed.NoTime }
	kind := newKind(e.bolt, newWindows(table, e.windows.writer, neverClosed, statusLate))
	keys := table.Keys(in, e.bolt.key)
	kind.place(keys, times)
	for _, row := range e.replayed {
		kind.add(keys[row], int(row), times[row], out)
	}
	table.ExpireAll(func(r keyed.Ref) { kind.expire(r, out) })
}

func (e *executor) expire(r keyed.Ref, out topology.Output) {
	if e.windows.table.Part(r) == knownKey {
		e.windows.emitEmpty(e.kind.(periodic), r, out)
	} else {
		e.kind.expire(r, out)
	}
}

// Tick closes the windows that are due, and emits the early results when it is their turn.
func (e *executor) Tick(ctx context.Context, now time.Time, out topology.Output) error {
	if err := e.Clock.Tick(ctx, now, out); err != nil || e.bolt.Early == 0 {
		return err
	}
	turn := now.UnixNano() / int64(e.bolt.Early)
	if turn != e.earlyTurn && e.news {
		e.news = false
		e.emitEarly(e.kind.(previewer), out)
	}
	e.earlyTurn = turn
	return nil
}

func (e *executor) emitEarly(kind previewer, out topology.Output) {
	table := e.windows.table
	for _, group := range table.Groups() {
		for _, r := range table.Records(group) {
			if table.Part(r) != knownKey && table.Due(r) > e.Horizon {
				kind.emitOne(r, statusEarly, out)
			}
		}
	}
}

// Finish closes every window.
func (e *executor) Finish(ctx context.Context, out topology.Output) error {
	if c, isCounted := e.kind.(*counted); isCounted {
		c.finish(out)
	}
	e.windows.inputEnd = max(e.windows.latest, e.Now())
	err := e.Clock.Finish(ctx, out)
	e.windows.inputEnd = keyed.Never
	e.windows.latest = keyed.NoTime
	return err
}
