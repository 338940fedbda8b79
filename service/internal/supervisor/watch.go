package supervisor

import (
	"bytes"
	"context"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/downspout-go/downspout/service/internal/pipeline"
	"github.com/downspout-go/downspout/spouts/file"
)

// watchInterval is how often the file is read. Polling survives editors that replace it.
const watchInterval = 500 * time.Millisecond

// watch yields false when the config file has changed, and true on SIGHUP. Runs that could not go on from
// a checkpoint, or whose end was fixed at their start, are not reloaded.
func watch(ctx context.Context, p *pipeline.Pipeline) <-chan bool {
	source := p.Source // A copy: the pipeline's is the supervisor's to change.
	info, err := os.Stat(source.File)
	if p.Options.Drain || p.Options.DryRun || p.Options.ReplayOnly || readsStandardInput(p) || err != nil || !info.Mode().IsRegular() {
		return nil
	}
	reloads, hangups := make(chan bool), make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	go func() {
		defer signal.Stop(hangups)
		seen, offered, polls := source.Text, source.Text, time.Tick(watchInterval)
		for {
			var forced bool
			select {
			case <-hangups:
				forced = true
			case <-polls:
			case <-ctx.Done():
				return
			}
			text, err := os.ReadFile(source.File)
			// A file that is still being written differs from one poll to the next.
			settled := err == nil && bytes.Equal(text, seen)
			seen = text
			if forced || settled && !bytes.Equal(text, offered) {
				select {
				case reloads <- forced:
					offered = text
				case <-ctx.Done():
				}
			}
		}
	}()
	return reloads
}

func readsStandardInput(p *pipeline.Pipeline) bool {
	for _, definition := range p.Definitions {
		if files, ok := definition.(*file.Spout); ok && slices.Contains(files.Paths, "-") {
			return true
		}
	}
	return false
}
