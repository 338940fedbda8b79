package deadletter

import "github.com/downspout-go/downspout/internal/health"

// floodRows is how many rows it takes to say whether nearly all are rejected.
const floodRows = 10

// A flood follows whether a component rejects nearly all that it is given, as after a change of the log's format.
type flood struct {
	trouble *health.Reporter
	raging  bool
	latest  Letter
	judged  tally // at the last judgement
	atCut   tally // at the last cut, but for the letters, which are counted once they are saved
}

type tally struct{ in, out, rejected int64 }

// noteCut takes the components' counts while no tuple moves, so that they go with the checkpoint's letters.
func (r *reports) noteCut() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, report := range r.byComponent {
		report.flood.atCut = tally{in: report.component.RowsIn().Load(), out: report.component.RowsOut().Load()}
	}
}

// judgeFloods is called once the checkpoint's letters are counted.
func (r *reports) judgeFloods() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, report := range r.byComponent {
		if report.flood.latest.Component != "" {
			report.flood.judge(report.component.Meters.Get(meterLetters).Load())
		} else {
			report.flood.judged = report.flood.atCut
		}
	}
}

func (f *flood) judge(letters int64) {
	now := f.atCut
	now.rejected = letters
	in, out, rejected := now.in-f.judged.in, now.out-f.judged.out, now.rejected-f.judged.rejected
	if max(in, out, rejected) < floodRows {
		return
	}
	f.judged = now
	// One message can hold many lines, so what came out counts as well as what came in.
	f.raging = 10*rejected >= 9*in && rejected >= 9*out
	if f.raging {
		f.trouble.Set(health.Working, "nearly every row is rejected: "+f.latest.Cause())
	} else {
		f.trouble.Clear()
	}
}

func (r *reports) close() {
	r.log(true)
	for _, report := range r.byComponent {
		report.flood.trouble.Clear()
	}
}
