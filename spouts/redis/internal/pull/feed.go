package pull

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"time"

	"github.com/downspout-go/downspout/internal/outage"
	"github.com/downspout-go/downspout/internal/redisclient"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

const (
	// A fetch asks for about fetchBytes, judging by the previous one, since Redis builds a reply whole.
	fetchBytes = 1 << 20
	// fetchPause lets a few messages gather after a fetch that emptied the key.
	fetchPause = 5 * time.Millisecond
	maxTidy    = 5 * time.Second
	// aheadPause is how long a feed waits before it asks again whether it is too far ahead in event time.
	aheadPause = 50 * time.Millisecond
)

// A source is what differs between a stream and a list.
type source interface {
	// start begins the use of a new link.
	start(l *link) error
	// fetch sends on what has arrived, waiting a moment if the last fetch was short.
	fetch(ctx context.Context, l *link) (drained bool, err error)
	// tidy takes up unfinished work: its own, and that of readers silent for the time given, if any.
	tidy(ctx context.Context, l *link, silent time.Duration) error
	// beat tells the key's other readers that this one is alive, and returns the runs under its name that have been
	// heard within runSilence. It runs beside the methods above.
	beat(ctx context.Context, run string) (alive []string, err error)
	// leave removes a run from those.
	leave(ctx context.Context, run string) error
	// commit lets Redis forget what has been delivered. It runs beside the others.
	commit(ctx context.Context, positions map[string]topology.Position) error
	close()
}

// A feed fetches one key's messages, over one connection after another.
type feed struct {
	task         *topology.Task
	log          *slog.Logger
	client       *redisclient.Client
	key          string
	option       string // the one that names key
	reclaimAfter time.Duration
	source       source
	presence     *presence
	pages        chan<- *page

	page      *page
	positions map[string]topology.Position // as of the last page sent
	count     int                          // how many messages to ask for
	caughtUp  bool                         // the last fetch gave fewer
	backlog   int64
}

func (f *feed) explain(err error) error { return f.client.Explain(err, f.option) }

func (f *feed) run(ctx context.Context) {
	tracker := outage.Track(f.log, "reading from Redis")
	established := false
	worked := func() {
		established = true
		tracker.Worked()
	}
	f.page = pages.Get().(*page)
	f.positions = map[string]topology.Position{}
	maps.Copy(f.positions, f.task.Positions)
	for {
		err := f.explain(f.session(ctx, worked))
		f.page.recycle() // Whatever it held is fetched again.
		f.page = pages.Get().(*page)
		f.caughtUp = false
		ended := errors.Is(err, topology.ErrDrained) || !established && redisclient.Refused(err)
		if ended {
			f.page.end = err
		}
		if f.send(ctx) != nil || ended || tracker.Failed(ctx, err) != nil {
			return
		}
	}
}

func (f *feed) session(ctx context.Context, worked func()) error {
	l, err := dial(ctx, f.client, f.key)
	if err != nil {
		return err
	}
	defer l.close()
	defer l.breakWith(ctx)()
	f.count = 1
	if err := f.source.start(l); err != nil {
		return err
	}
	if err := f.presence.acquire(ctx); err != nil {
		return err
	}
	for tidied := (time.Time{}); ; {
		if f.presence.run.Load() == nil && !f.task.DryRun {
			return errCloned
		}
		if time.Since(tidied) >= f.tidyEvery() && !f.task.DryRun {
			if f.client.Deposed(ctx, l.addr) {
				return errors.New("the Sentinels name another primary")
			}
			if err := f.source.tidy(ctx, l, f.presence.silence()); err != nil {
				return err
			}
			tidied = time.Now()
		}
		drained, err := f.source.fetch(ctx, l)
		if err != nil {
			return err
		}
		worked()
		if drained {
			return topology.ErrDrained
		}
		if f.caughtUp {
			time.Sleep(fetchPause)
		}
		for f.task.Ahead(f.key) {
			if err := outage.Sleep(ctx, aheadPause); err != nil {
				return err
			}
		}
	}
}

// tidyEvery is how often the feed looks for unfinished work.
func (f *feed) tidyEvery() time.Duration {
	if f.reclaimAfter == option.None {
		return maxTidy
	}
	return min(f.reclaimAfter/5, maxTidy)
}

// send passes on the page and starts another.
func (f *feed) send(ctx context.Context) error {
	f.page.key = f.key
	f.page.receivedAt = time.Now().UnixNano()
	maps.Copy(f.positions, f.page.positions)
	for _, key := range f.page.forget {
		delete(f.positions, key)
	}
	select {
	case f.pages <- f.page:
		f.page = pages.Get().(*page)
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// fetched sends the last page of a fetch that gave n messages of so many bytes, and left a backlog.
func (f *feed) fetched(ctx context.Context, n, bytes int, backlog int64) error {
	f.caughtUp = n < f.count && backlog <= 0
	if f.caughtUp {
		f.page.lag = topology.CaughtUp
	}
	f.resize(n, bytes)
	f.task.Meter("lag_messages").Add(max(backlog, 0) - f.backlog)
	f.backlog = max(backlog, 0)
	return f.send(ctx)
}

func (f *feed) resize(n, bytes int) {
	if n > 0 {
		f.count = max(1, min(max(f.count, 4*n), tuple.FrameRows, fetchBytes*n/(bytes+1)))
	}
}
