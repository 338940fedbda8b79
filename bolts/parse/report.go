package parse

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/downspout-go/downspout/bolts/parse/internal/format"
	"github.com/downspout-go/downspout/internal/suggest"
	"github.com/downspout-go/downspout/topology"
)

const (
	// patience is the number of rows after which a key that none of them had is worth a warning.
	patience = 1000
	// overdue is how many times a key should have come, at its usual rate, before it counts as having stopped.
	overdue = 100
)

// notices is what a bolt's tasks share, so that each warning is logged once.
type notices struct {
	longer sync.Once

	mutex   sync.Mutex
	tasks   int
	keys    map[string]*keyHistory // by field
	stopped int64                  // how many of them have
	idle    []*reader              // of the tasks that have closed, for the keys that they have seen
}

// A keyHistory is how often the lines have had the key of a field.
type keyHistory struct {
	rows, present int // up to the last frame that had the key
	since         int // the rows after that
	warned        bool
}

// A reporter counts and logs what is odd about lines that still make rows. It logs none of their values.
type reporter struct {
	plan          *plan
	task          *topology.Task
	absent        map[string]*atomic.Int64
	longer, short int64
}

func newReporter(p *plan, task *topology.Task) reporter {
	n := &p.notices
	n.mutex.Lock()
	defer n.mutex.Unlock()
	n.tasks++
	if n.keys == nil {
		n.keys = map[string]*keyHistory{}
	}
	return reporter{plan: p, task: task, absent: map[string]*atomic.Int64{}}
}

func (r *reporter) noteLoose(fit format.Fit, name string) {
	if fit == format.Cut {
		r.short++
		return
	}
	r.longer++
	r.plan.notices.longer.Do(func() {
		r.task.Log.Warn("lines go on after the format's last field, and the rest is ignored; paste the server's own format to keep it",
			"format", name)
	})
}

var notInMeterName = regexp.MustCompile(`[^a-z0-9]+`)

// report hands on the counts of a frame.
func (r *reporter) report(readers []*reader) {
	if r.longer > 0 {
		r.task.Meter("longer_lines_total").Add(r.longer)
	}
	if r.short > 0 {
		r.task.Meter("truncated_lines_total").Add(r.short)
	}
	r.longer, r.short = 0, 0
	if slices.ContainsFunc(readers, func(reader *reader) bool { return reader.layout.Keyed() }) {
		r.watchKeys(readers)
	}
	for _, reader := range readers {
		for _, t := range reader.targets {
			if t.absences > 0 && t.isOffer && reader.layout.Keyed() {
				r.absences(t.name).Add(int64(t.absences))
			}
			t.absences = 0
		}
		reader.rows = 0
	}
}

func (r *reporter) absences(field string) *atomic.Int64 {
	if r.absent[field] == nil {
		r.absent[field] = r.task.Meter("absent_" + notInMeterName.ReplaceAllString(strings.ToLower(field), "_") + "_total")
	}
	return r.absent[field]
}

// watchKeys warns of each key that has never come, or has stopped coming.
func (r *reporter) watchKeys(readers []*reader) {
	n := &r.plan.notices
	n.mutex.Lock()
	defer n.mutex.Unlock()
	for _, reader := range readers {
		for _, t := range reader.targets {
			if t.isOffer && reader.rows > 0 {
				r.watchKey(t, reader, readers)
			}
		}
	}
	r.task.Meter("stopped_keys").Store(n.stopped)
}

func (r *reporter) watchKey(t *target, of *reader, readers []*reader) {
	n := &r.plan.notices
	h := n.keys[t.name]
	if h == nil {
		h = new(keyHistory)
		n.keys[t.name] = h
	}
	present := of.rows
	if of.layout.Keyed() {
		present -= t.absences
	}
	if present > 0 {
		if h.warned && h.present > 0 {
			n.stopped--
			r.task.Log.Info(fmt.Sprintf("lines have the key %q again", r.plan.sources[t.name].key), "field", t.name)
		}
		*h = keyHistory{rows: h.rows + h.since + of.rows, present: h.present + present}
		return
	}
	h.since += of.rows
	switch {
	case h.warned:
	case h.present == 0 && h.since >= patience:
		r.warnOfKey(t.name, h, readers)
	case h.present > 0 && float64(h.since)*float64(h.present) >= overdue*float64(h.rows):
		n.stopped++
		r.warnOfKey(t.name, h, readers)
	}
}

func (r *reporter) warnOfKey(field string, h *keyHistory, readers []*reader) {
	h.warned = true
	from := r.plan.sources[field]
	message := "lines have stopped having the key %q, so the field is null; %s"
	if h.present == 0 {
		if !from.asked {
			return
		}
		message = "no line has had the key %q, so the field is null; %s"
	}
	var seen []string
	for _, reader := range readers {
		seen = append(seen, reader.record.SeenKeys()...)
	}
	hint := "set its from in fields if it has another name"
	if nearest := suggest.Nearest(from.key, slices.DeleteFunc(seen, func(key string) bool { return key == from.key })); nearest != "" {
		hint = fmt.Sprintf("did you mean %q?", nearest)
	}
	r.task.Log.Warn(fmt.Sprintf(message, from.key, hint), "field", field, "rows", h.since)
}

// close has the last task warn of the keys that never came in an input too short to try its patience.
func (r *reporter) close(readers []*reader) {
	n := &r.plan.notices
	n.mutex.Lock()
	defer n.mutex.Unlock()
	n.tasks--
	n.idle = append(n.idle, readers...)
	if n.tasks > 0 {
		return
	}
	for _, field := range slices.Sorted(maps.Keys(n.keys)) {
		if h := n.keys[field]; h.present == 0 && !h.warned {
			r.warnOfKey(field, h, n.idle)
		}
	}
	n.idle = nil
}
