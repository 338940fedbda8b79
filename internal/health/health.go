// Package health keeps one condition for each component: whether it works, and if not, why and since when.
// The status page, the metrics and /readyz all read it.
package health

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"
)

// A Status says how a component is doing. A larger one is worse.
type Status uint8

const (
	// Working means that nothing is wrong.
	Working Status = iota
	// Paused means that one of Downspout's own limits holds the component back. Nothing is lost.
	Paused
	// Waiting means that the component retries something outside the process. Nothing is lost.
	Waiting
	// Losing means that messages are being lost now.
	Losing
)

// Rejecting is the activity of a component that works, and makes a dead letter of nearly every row.
const Rejecting = "rejecting rows"

// Statuses lists every Status.
var Statuses = []Status{Working, Paused, Waiting, Losing}

func (s Status) String() string { return [...]string{"working", "paused", "waiting", "losing"}[s] }

// MarshalText gives the status its name in JSON.
func (s Status) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText reads a status's name.
func (s *Status) UnmarshalText(text []byte) error {
	i := slices.IndexFunc(Statuses, func(status Status) bool { return status.String() == string(text) })
	if i < 0 {
		return fmt.Errorf("there is no status %q", text)
	}
	*s = Statuses[i]
	return nil
}

// A Condition is a Status with its reason. The zero value is a component that works.
type Condition struct {
	Status Status `json:"status"`
	// Activity is what is in trouble, such as "delivery" or "reading from Kafka".
	Activity string `json:"activity,omitempty"`
	// Cause is written for an operator, and holds no secret and none of the users' data.
	Cause string    `json:"cause,omitempty"`
	Since time.Time `json:"since,omitzero"`
}

// IsWorse reports whether c has a worse status than other, or the same one for longer.
func (c Condition) IsWorse(other Condition) bool {
	switch {
	case c.Status != other.Status:
		return c.Status > other.Status
	case c.IsTrouble() != other.IsTrouble():
		return c.IsTrouble()
	default:
		return c.Since.Before(other.Since)
	}
}

// IsTrouble reports whether an operator should look. That is also so for a component that works, and rejects nearly
// all that it is given.
func (c Condition) IsTrouble() bool {
	return c.Activity != ""
}

// A Board holds the troubles of every component. The zero value is ready, and is safe for concurrent use.
type Board struct {
	mu       sync.Mutex
	troubles map[*Reporter]Condition
	// ended has each component's last trouble.
	ended map[string]pastTrouble
}

type pastTrouble struct {
	Condition
	until time.Time
}

// relapse is how soon a trouble must come back to count as the same one, as it does after a reload.
const relapse = 5 * time.Second

// Condition returns the worst of a component's troubles, and the oldest of those that are equally bad.
// The engine's own troubles are under the name "".
func (b *Board) Condition(component string) Condition {
	b.mu.Lock()
	defer b.mu.Unlock()
	worst := Condition{Since: b.ended[component].until}
	for reporter, trouble := range b.troubles {
		if reporter.component != component {
			continue
		}
		if trouble.IsWorse(worst) {
			worst = trouble
		}
	}
	return worst
}

// Troubled returns the names of the components that have a trouble, in order.
func (b *Board) Troubled() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	names := map[string]bool{}
	for reporter := range b.troubles {
		names[reporter.component] = true
	}
	return slices.Sorted(maps.Keys(names))
}

// A Reporter speaks for one activity of one component. A nil Reporter discards what it is told.
type Reporter struct {
	board     *Board
	component string
	activity  string
}

// Set reports a trouble. While the status stays the same, the trouble keeps the time at which it began.
func (r *Reporter) Set(status Status, cause string) {
	if r == nil {
		return
	}
	b := r.board
	b.mu.Lock()
	defer b.mu.Unlock()
	trouble, known := b.troubles[r]
	if !known || trouble.Status != status {
		trouble.Since = b.beginning(r.component, status)
	}
	if b.troubles == nil {
		b.troubles = map[*Reporter]Condition{}
		b.ended = map[string]pastTrouble{}
	}
	b.troubles[r] = Condition{Status: status, Activity: r.activity, Cause: cause, Since: trouble.Since}
}

func (b *Board) beginning(component string, status Status) time.Time {
	if past := b.ended[component]; past.IsTrouble() && past.Status == status && time.Since(past.until) < relapse {
		return past.Since
	}
	return time.Now()
}

// Clear ends the trouble, if there is one. Whoever calls Set must call Clear before it goes away.
func (r *Reporter) Clear() {
	if r == nil {
		return
	}
	b := r.board
	b.mu.Lock()
	defer b.mu.Unlock()
	if trouble, known := b.troubles[r]; known {
		delete(b.troubles, r)
		b.ended[r.component] = pastTrouble{trouble, time.Now()}
	}
}
