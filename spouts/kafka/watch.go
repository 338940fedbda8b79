package kafka

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/downspout-go/downspout/internal/outage"
)

const (
	// surveyPause is the least time between two surveys.
	surveyPause = 100 * time.Millisecond
	// troubleLife is how long after its next attempt a trouble is taken to be over, unless it is reported again.
	troubleLife = 2 * time.Second
)

// troubles passes what goes wrong with fetches to the watcher. It is safe for concurrent use.
type troubles struct {
	// nudge asks for a survey now.
	nudge chan struct{}

	mu     sync.Mutex
	latest error
	until  time.Time
}

// report notes a fault of something that is tried again after pause.
func (t *troubles) report(fault error, pause time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if until := time.Now().Add(pause + troubleLife); until.After(t.until) {
		t.latest = fault
		t.until = until
	}
	signal(t.nudge)
}

func (t *troubles) current() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if time.Now().After(t.until) {
		return nil
	}
	return t.latest
}

// watch surveys the topics while a term lasts, and reports its troubles. It outlives the term until Next notices the
// end, so that the lag meter keeps moving while the engine asks for nothing. r.outage is its own meanwhile.
func (r *reader) watch(ctx context.Context, t *term) error {
	for fault := t.fault; ; fault = cmp.Or(t.troubles.current(), r.lookAgain(ctx, t)) {
		if fault != nil {
			if r.outage.Failed(ctx, fault) != nil {
				return nil
			}
			continue
		}
		r.outage.Worked()
		_ = outage.Sleep(ctx, surveyPause) // The select looks at ctx.
		select {
		case <-time.After(r.surveyPeriod - surveyPause):
		case <-t.troubles.nudge:
		case <-ctx.Done():
			return nil
		}
		if fault := t.troubles.current(); fault != nil { // It is said first, since a survey may take long to fail.
			_ = r.outage.Failed(ctx, fault)
		}
	}
}

// lookAgain ends the term if the topics have changed, or a partition that it leaves out can now be read. It returns
// why some partition cannot be.
func (r *reader) lookAgain(ctx context.Context, t *term) error {
	found, err := r.describeOwn(ctx)
	if err != nil {
		t.hear(new(survey))
		return err
	}
	for p, end := range r.listOffsets(ctx, found, latest, uncommitted) {
		p.end = end
	}
	t.hear(found)
	r.meterLag(t)
	if !t.covers(found) || r.task.Shared && r.wasReset(ctx, t) {
		t.end(errReplan)
	}
	if !t.standby() && t.fetcher != nil {
		t.fetcher.followLeaders(found)
	}
	return cmp.Or(found.fault, t.fault)
}

func (r *reader) meterLag(t *term) {
	var lag int64
	for p := range t.resumptions {
		lag += max(p.seenEnd.Load()-p.offset.Load(), 0)
	}
	r.task.Meter("lag_messages").Store(lag) // It is made only now, since a zero before the first survey would hide a backlog.
}
