package deadletter

import (
	"sync"
	"time"

	"github.com/downspout-go/downspout/engine/internal/run"
	"github.com/downspout-go/downspout/internal/health"
)

const meterLetters = "dead_letters_total"

// reportInterval spaces the log lines about one component's dead letters.
const reportInterval = 30 * time.Second

// reports count letters, and tell the log of them.
type reports struct {
	tell func(Letter)

	mu          sync.Mutex
	byComponent map[string]*report
}

// A report is what the log has not yet been told about one component.
type report struct {
	component *run.Component
	toldAt    time.Time
	count     int64
	example   Letter
	flood     flood
}

func newReports(components []*run.Component, tell func(Letter)) *reports {
	r := &reports{tell: tell, byComponent: map[string]*report{}}
	for _, component := range components {
		r.byComponent[component.Name] = &report{component: component, flood: flood{trouble: health.For(component.Log, health.Rejecting)}}
	}
	return r
}

func (r *reports) add(letters []Letter) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, letter := range letters {
		report := r.byComponent[letter.Component] // A replay can keep a letter of a component that is gone.
		if report != nil && !letter.again {
			report.flood.latest = letter
			report.component.Meters.Get(meterLetters).Add(1)
		}
		if r.tell != nil {
			r.tell(letter)
		} else if report != nil {
			report.add(letter)
		}
	}
}

func (r *report) add(letter Letter) {
	if r.count == 0 {
		r.example = letter
	}
	r.count++
}

// log writes a line for each component that has news and is due for one, or for all that have news if it is final.
func (r *reports) log(final bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, report := range r.byComponent {
		if report.count > 0 && (final || time.Since(report.toldAt) >= reportInterval) {
			report.log()
		}
	}
}

func (r *report) log() {
	// The log has no user's data, so it says where the first one is rather than what it holds.
	facts := []any{"count", r.count, "cause", r.example.Cause()}
	if r.example.Spout != "" {
		facts = append(facts, "spout", r.example.Spout, "partition", r.example.Partition, "offset", r.example.Offset)
	}
	if r.flood.raging {
		r.component.Log.Error("NEARLY EVERYTHING IS BEING REJECTED. Nothing is lost: fix the config, then run `downspout dlq replay`", facts...)
	} else {
		r.component.Log.Warn("some tuples went to the dead letters; see `downspout dlq summary`", facts...)
	}
	r.toldAt = time.Now()
	r.count = 0
}
