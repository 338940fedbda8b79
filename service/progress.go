package service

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
	p.clear()
	return p.stderr.Write(line)
}

func (p *progress) clear() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.bar != nil {
		_ = p.bar.Clear()
	}
}

// follow draws the bar until the run has ended, and returns its result.
func (p *progress) follow(e *engine.Engine, ended <-chan error) error {
	if !p.shown {
		return <-ended
	}
	updates := time.NewTicker(200 * time.Millisecond)
	defer updates.Stop()
	for {
		select {
		case <-updates.C:
			p.draw(total(e, topology.ProgressDone), total(e, topology.ProgressGoal), total(e, "rows_delivered_total"))
		case err := <-ended:
			p.clear()
			return err
		}
	}
}

func (p *progress) draw(done, goal, delivered int64) {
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
