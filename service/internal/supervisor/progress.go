package supervisor

import (
	"io"
	"os"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/topology"
)

// A progress is standard error with, on a terminal and for input that has an end, a bar below the log.
type progress struct {
	stderr io.Writer
	shown  bool

	mu  sync.Mutex
	bar *progressbar.ProgressBar
}

func newProgress(stderr io.Writer, wanted bool) *progress {
	file, isFile := stderr.(*os.File)
	return &progress{stderr: stderr, shown: wanted && isFile && term.IsTerminal(int(file.Fd()))}
}

// Write takes the bar out of a log line's way. The next update draws it again.
func (p *progress) Write(line []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.bar != nil {
		_ = p.bar.Clear()
	}
	return p.stderr.Write(line)
}

func (p *progress) clear() { _, _ = p.Write(nil) }

// updates ticks when the bar is due to be drawn, or never.
func (p *progress) updates() <-chan time.Time {
	if !p.shown {
		return nil
	}
	return time.Tick(200 * time.Millisecond)
}

func (p *progress) draw(engines map[int]*engine.Engine) {
	var done, goal, delivered int64
	for _, e := range engines {
		done += total(e, topology.ProgressDone)
		goal += total(e, topology.ProgressGoal)
		delivered += total(e, "rows_delivered_total")
	}
	if goal == 0 {
		return
	}
	const steps = 1000
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.bar == nil {
		p.bar = progressbar.NewOptions(steps, progressbar.OptionSetWriter(p.stderr), progressbar.OptionSetWidth(30),
			progressbar.OptionShowDescriptionAtLineEnd(), progressbar.OptionClearOnFinish())
	}
	p.bar.Describe(humanize.Comma(delivered) + " rows delivered")
	_ = p.bar.Set64(min(done*steps/goal, steps-1)) // Reading ends before delivery does.
}

// total sums a meter over all components.
func total(e *engine.Engine, meter string) (sum int64) {
	for _, meters := range e.Meters() {
		sum += meters[meter]
	}
	return sum
}
