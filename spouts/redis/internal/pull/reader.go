package pull

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/downspout-go/downspout/internal/guard"
	"github.com/downspout-go/downspout/internal/redisclient"
	"github.com/downspout-go/downspout/spouts/redis/internal/rows"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// closeWait limits how long a silent server can hold up a stop.
const closeWait = time.Second

// A page is about a frame's worth of one key's messages, and what follows from emitting them.
type page struct {
	key        string
	raw        *tuple.Column
	offsets    []int64
	size       int
	rejected   []rejection
	receivedAt int64
	addedAt    time.Time // when Redis got the first, if it says

	positions map[string]topology.Position
	forget    []string
	lag       topology.Lag
	end       error // topology.ErrDrained, or what ends the run
}

type rejection struct {
	raw    []byte
	offset int64
	reason error
}

var pages = sync.Pool{New: func() any {
	return &page{raw: tuple.NewColumn(tuple.Field{Type: tuple.String}), positions: map[string]topology.Position{}}
}}

func (p *page) add(raw []byte, offset int64) {
	p.raw.AppendBytes(raw)
	p.offsets = append(p.offsets, offset)
	p.size += len(raw)
}

func (p *page) reject(raw []byte, offset int64, reason error) {
	p.rejected = append(p.rejected, rejection{slices.Clone(raw), offset, reason})
	p.size += len(raw)
	if errors.Is(reason, rows.ErrOversize) { // Only its head is kept, but Redis had to send it all.
		p.size += topology.MaxMessageSize
	}
}

func (p *page) full() bool { return p.size >= tuple.FrameBytes || len(p.offsets) >= tuple.FrameRows }

func (p *page) recycle() {
	p.raw.Truncate(0)
	clear(p.positions)
	*p = page{raw: p.raw, offsets: p.offsets[:0], positions: p.positions}
	pages.Put(p)
}

// A puller is the Reader of Streams and List. Each key is fetched by a feed, on a goroutine of its own.
type puller struct {
	task    *topology.Task
	client  *redisclient.Client
	feeds   []*feed
	pages   chan *page
	panics  chan error
	drained int
	stop    func()
	running sync.WaitGroup
}

// pull starts a feed for each key.
func (s Settings) pull(task *topology.Task, open func(*feed) source) (topology.Reader, error) {
	client, err := redisclient.New(s.URL, s.Options)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	p := &puller{task: task, client: client, pages: make(chan *page, 2), panics: make(chan error), stop: stop}
	for _, key := range s.Keys {
		task.SetLag(key, topology.Behind)
		f := &feed{
			task: task, log: task.Log.With("key", key), client: client, key: key, pages: p.pages,
			option: s.Option, reclaimAfter: s.ReclaimAfter,
		}
		f.source = open(f)
		f.presence = &presence{feed: f}
		p.feeds = append(p.feeds, f)
		p.start(ctx, f.run)
		if !task.DryRun {
			p.start(ctx, f.presence.beat)
		}
	}
	return p, nil
}

// start runs part of a feed until ctx ends. A panic ends the run with an error.
func (p *puller) start(ctx context.Context, part func(context.Context)) {
	p.running.Go(func() {
		err := guard.Call(func() error {
			part(ctx)
			return nil
		})
		if err != nil {
			select {
			case p.panics <- err:
			case <-ctx.Done():
			}
		}
	})
}

func (p *puller) Next(ctx context.Context, out topology.SpoutOutput) error {
	if p.drained == len(p.feeds) {
		return topology.ErrDrained
	}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case err := <-p.panics:
		return err
	case page := <-p.pages:
		defer page.recycle()
		p.emit(page, out)
		if errors.Is(page.end, topology.ErrDrained) {
			p.drained++
			return nil
		}
		return page.end
	}
}

func (p *puller) emit(page *page, out topology.SpoutOutput) {
	out.Partition(page.key)
	frame := out.Frame(topology.Default)
	if len(page.offsets) > 0 {
		frame.SetReceived(cmp.Or(page.addedAt, time.Unix(0, page.receivedAt)))
	}
	appender, key := rows.To(frame), []byte(page.key)
	for i, offset := range page.offsets {
		appender.Add(page.raw.Bytes(i), offset, key, page.receivedAt)
	}
	for _, rejected := range page.rejected {
		out.Reject(rejected.raw, rejected.offset, rejected.reason)
	}
	for name, position := range page.positions {
		out.SetPosition(name, position)
	}
	for _, name := range page.forget {
		out.ForgetPosition(name)
	}
	p.task.SetLag(page.key, page.lag)
}

func (p *puller) Commit(ctx context.Context, positions map[string]topology.Position) error {
	if p.task.DryRun {
		return nil
	}
	var errs []error
	for _, f := range p.feeds {
		errs = append(errs, f.explain(f.source.commit(ctx, positions)))
	}
	return errors.Join(errs...)
}

func (p *puller) Close() error {
	p.stop()
	// Closing the client ends the commands that wait for a silent server.
	closeClient := sync.OnceValue(p.client.Close)
	defer time.AfterFunc(closeWait, func() { _ = closeClient() }).Stop()
	p.running.Wait()
	for _, f := range p.feeds {
		f.presence.release()
		f.source.close()
	}
	return closeClient()
}
