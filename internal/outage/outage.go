// Package outage paces retries, and logs one line for each change of state rather than for each attempt.
// While an activity fails, its component's condition is "waiting".
package outage

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"regexp"
	"time"

	"github.com/downspout-go/downspout/internal/health"
)

const (
	firstDelay = 50 * time.Millisecond
	maxDelay   = 3 * time.Second
)

// numbers are what differs between two reports of one fault: ports, counts and durations.
var numbers = regexp.MustCompile(`[0-9][0-9a-f.-]*`)

// A Tracker follows one activity, on one goroutine.
type Tracker struct {
	log      *slog.Logger
	activity string
	since    time.Time
	causes   map[string]bool
	delay    time.Duration
	trouble  *health.Reporter
	// unwatch stops the watch that ends the trouble when the activity is given up.
	unwatch func() bool
	hurry   <-chan struct{}
}

// Track returns a Tracker for an activity, named to fit "<activity> failed", such as "reading from Kafka".
func Track(log *slog.Logger, activity string) *Tracker {
	return &Tracker{log: log, activity: activity, trouble: health.For(log, activity)}
}

// HurryOn makes one wait for the next attempt end early, when signal is closed.
func (t *Tracker) HurryOn(signal <-chan struct{}) { t.hurry = signal }

// Failed logs a cause that is new in this outage, and waits until the next attempt is due.
// It returns an error only when ctx has ended.
func (t *Tracker) Failed(ctx context.Context, cause error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if t.causes == nil {
		t.since, t.causes, t.delay = time.Now(), map[string]bool{}, firstDelay
	}
	t.trouble.Set(health.Waiting, cause.Error())
	if t.unwatch != nil {
		t.unwatch()
	}
	t.unwatch = context.AfterFunc(ctx, t.trouble.Clear)
	if kind := numbers.ReplaceAllString(cause.Error(), ""); !t.causes[kind] {
		t.causes[kind] = true
		t.log.Warn(t.activity+" failed; retrying until it works", "error", cause)
	}
	wait := t.delay/2 + rand.N(t.delay/2)
	t.delay = min(2*t.delay, maxDelay)
	select {
	case <-time.After(wait):
	case <-t.hurry:
		t.hurry = nil
	case <-ctx.Done():
	}
	return ctx.Err()
}

// Sleep waits for a duration, or returns ctx's error.
func Sleep(ctx context.Context, duration time.Duration) error {
	select {
	case <-time.After(duration):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Worked ends the outage, if there is one.
func (t *Tracker) Worked() {
	if t.causes != nil {
		t.causes = nil
		t.unwatch()
		t.trouble.Clear()
		t.log.Info(t.activity+" works again", "after", time.Since(t.since).Round(time.Millisecond))
	}
}

// End ends the outage, if there is one, with the activity's last result. The Tracker may be nil.
func (t *Tracker) End(result error) {
	switch {
	case t == nil:
	case result == nil:
		t.Worked()
	default:
		t.trouble.Clear()
	}
}

// Retry calls attempt until it succeeds or ctx ends.
func (t *Tracker) Retry(ctx context.Context, attempt func() error) error {
	return t.While(ctx, func(error) bool { return true }, attempt)
}

// While is Retry for the errors that are worth it. Any other is returned.
func (t *Tracker) While(ctx context.Context, worthRetrying func(error) bool, attempt func() error) error {
	for {
		cause := attempt()
		if cause == nil || !worthRetrying(cause) {
			t.End(cause)
			return cause
		}
		if err := t.Failed(ctx, cause); err != nil {
			return err
		}
	}
}
