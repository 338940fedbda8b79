package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/downspout-go/downspout/internal/dev/devserver"
	"github.com/downspout-go/downspout/internal/dev/rig"
	"github.com/downspout-go/downspout/internal/dev/workload"
	"github.com/downspout-go/downspout/internal/outage"
)

// watchedCase is what an open dashboard and a scraper cost, which must stay under 3%. It is file-text with
// and without them, in turns. The browser's own work is not counted.
var watchedCase = Case{Name: "watched", Alone: runWatched}

// watchers are the requests of a dashboard at its busiest, and of a scraper at 15 times the usual rate.
var watchers = []struct {
	path  string
	every time.Duration
}{
	{"/api/status", time.Second},
	{"/api/dead-letters", 5 * time.Second},
	{"/api/tap?stream=parse&rate=3", time.Second},
	{"/metrics", time.Second},
}

func runWatched(ctx context.Context, o Options) (string, error) {
	server := devserver.FreeAddr()
	plain := Case{Name: "unwatched", Source: file, Shape: workload.Text}
	watched := Case{Name: "watched", Source: file, Shape: workload.Text, Settings: []string{"http.listen=" + server}}
	runs := o.Runs
	o.Runs, o.Cases, o.Baseline = 1, nil, ""
	for range runs {
		o.Cases = append(o.Cases, plain, watched)
	}

	watching, stop := context.WithCancel(ctx)
	var group sync.WaitGroup
	received := make([]atomic.Int64, len(watchers))
	for i, w := range watchers {
		group.Go(func() { watch(watching, server, w.path, w.every, &received[i]) })
	}
	results, err := Run(ctx, o)
	stop()
	group.Wait()
	for i, w := range watchers {
		if err == nil && received[i].Load() == 0 {
			err = errors.New("nothing came from " + w.path + "; raise --rows")
		}
	}
	if err != nil {
		return "", err
	}

	samples := map[string][]Sample{}
	for _, result := range results {
		samples[result.Case] = append(samples[result.Case], result.Downspout...)
	}
	compare := func(figure func(Sample) time.Duration) string {
		without, with := median(samples[plain.Name], figure), median(samples[watched.Name], figure)
		return fmt.Sprintf("%.3f µs a row against %.3f (%+.1f%%)", perRow(with, o.Rows), perRow(without, o.Rows), 100*(float64(with)/float64(without)-1))
	}
	return fmt.Sprintf("with a dashboard and a scraper, Downspout's CPU is %s, and wall time %s",
		compare(func(s Sample) time.Duration { return s.IngesterCPU }), compare(func(s Sample) time.Duration { return s.Wall })), nil
}

// watch asks for a path whenever a service is there to answer.
func watch(ctx context.Context, server string, path string, every time.Duration, received *atomic.Int64) {
	for ctx.Err() == nil {
		wait := 50 * time.Millisecond
		if body, err := rig.Get(ctx, server, path); err == nil {
			size, _ := io.Copy(io.Discard, body) // The tap is cut off by the end of the run.
			_ = body.Close()
			received.Add(size)
			wait = every
		}
		_ = outage.Sleep(ctx, wait)
	}
}
