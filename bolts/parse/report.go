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
	"github.com/downspout-go/downspout/tuple"
)

// patience is the number of rows after which a key that none of them had is worth a warning.
const patience = 1000

// notices is what a bolt's tasks share, so that each warning is logged once.
type notices struct {
	longer sync.Once
	warned atomic.Bool // about keys that were never seen

	mutex   sync.Mutex
	tasks   int
	rows    int
	present map[string]bool // by field: whether any line has had its key
	keys    map[string]bool
}

// A reporter counts and logs what is odd about lines that still make rows.
type reporter struct {
	plan          *plan
	task          *topology.Task
	absent        map[string]*atomic.Int64
	longer, short int64
}

func newReporter(p *plan, task *topology.Task) reporter {
	p.notices.mutex.Lock()
	defer p.notices.mutex.Unlock()
	if p.notices.tasks++; p.notices.present == nil {
		p.notices.present, p.notices.keys = map[string]bool{}, map[string]bool{}
	}
	return reporter{plan: p, task: task, absent: map[string]*atomic.Int64{}}
}

func (r *reporter) noteLoose(fit format.Fit, name string, rest []byte) {
	if fit == format.Cut {
		r.short++
		return
	}
	r.longer++
	r.plan.notices.longer.Do(func() {
		r.task.Log.Warn("lines go on after the format's last field, and the rest is ignored; paste the server's own format to keep it",
			"format", name, "rest", tuple.Quote(rest))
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
	if !r.plan.notices.warned.Load() {
		r.watchKeys(readers, false)
	}
	for _, reader := range readers {
		for i := range reader.targets {
			t := &reader.targets[i]
			if t.absences > 0 && t.isOffer && reader.layout.Keyed() {
				if r.absent[t.name] == nil {
					r.absent[t.name] = r.task.Meter("absent_" + notInMeterName.ReplaceAllString(strings.ToLower(t.name), "_") + "_total")
				}
				r.absent[t.name].Add(int64(t.absences))
			}
			t.absences = 0
		}
		reader.rows = 0
	}
}

func (r *reporter) close(readers []*reader) { r.watchKeys(readers, true) }

// watchKeys warns of the keys that were asked for and never seen, after enough rows or the last.
func (r *reporter) watchKeys(readers []*reader, closing bool) {
	n := &r.plan.notices
	n.mutex.Lock()
	defer n.mutex.Unlock()
	for _, reader := range readers {
		if reader.rows == 0 {
			continue
		}
		n.rows += reader.rows
		for _, t := range reader.targets {
			if t.isOffer {
				n.present[t.name] = n.present[t.name] || t.absences < reader.rows || !reader.layout.Keyed()
			}
		}
		for _, key := range reader.record.SeenKeys() {
			n.keys[key] = true
		}
	}
	if closing {
		n.tasks--
	}
	if n.rows < patience && n.tasks > 0 || n.warned.Swap(true) {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(n.present)) {
		if from := r.plan.sources[name]; from.asked && !n.present[name] {
			hint := "set its from in fields if it has another name"
			if nearest := suggest.Nearest(from.key, slices.Sorted(maps.Keys(n.keys))); nearest != "" {
				hint = fmt.Sprintf("did you mean %q?", nearest)
			}
			r.task.Log.Warn(fmt.Sprintf("no line has had the key %q, so the field is null; %s", from.key, hint), "field", name, "rows", n.rows)
		}
	}
}
