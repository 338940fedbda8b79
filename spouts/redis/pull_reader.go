package redis

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/option/redisconn"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// noOffset stands for an offset that does not fit the field, which is then null.
const noOffset = -1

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
	p.offsets, p.size = append(p.offsets, offset), p.size+len(raw)
}

func (p *page) reject(raw []byte, offset int64, reason error) {
	p.rejected, p.size = append(p.rejected, rejection{append([]byte(nil), raw...), offset, reason}), p.size+len(raw)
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
	client  *redisconn.Client
	feeds   []*feed
	pages   chan *page
	drained int
	stop    func()
	running sync.WaitGroup
}

// pull starts a feed for each key, with the settings of like.
func pull(task *topology.Task, conn redisconn.Options, url option.Secret, like *feed, keys []string, open func(*feed) source) (topology.Reader, error) {
	client, err := conn.Client(url)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	p := &puller{task: task, client: client, pages: make(chan *page, 2), stop: stop}
	for _, key := range keys {
		task.SetLag(key, topology.Behind)
		f := &feed{
			task: task, log: task.Log.With("key", key), client: client, key: key, pages: p.pages,
			option: like.option, reclaimAfter: like.reclaimAfter,
		}
		f.source = open(f)
		p.feeds = append(p.feeds, f)
		p.running.Go(func() { f.run(ctx) })
		if !task.DryRun {
			p.running.Go(func() { f.beat(ctx) })
		}
	}
	return p, nil
}

func (p *puller) Next(ctx context.Context, out topology.SpoutOutput) error {
	if p.drained == len(p.feeds) {
		return topology.ErrDrained
	}
	select {
	case <-ctx.Done():
		return ctx.Err()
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
	rows, key := newRows(out, page.key), []byte(page.key)
	if len(page.offsets) > 0 && !page.addedAt.IsZero() {
		rows.frame.SetReceived(page.addedAt)
	}
	for i, offset := range page.offsets {
		rows.add(page.raw.Bytes(i), offset, key, page.receivedAt)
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
	err := p.client.Close() // It ends the commands that wait for a silent server.
	p.running.Wait()
	for _, f := range p.feeds {
		f.source.close()
	}
	return err
}

// checkKeys returns a line about each key.
func checkKeys(ctx context.Context, conn redisconn.Options, url option.Secret, subject string, keys []string,
	describe func(l *link, key string) (string, error),
) (lines []string, err error) {
	client, err := conn.Client(url)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	for _, key := range keys {
		l, err := dial(ctx, client, key)
		if err != nil {
			return nil, client.Explain(err, subject)
		}
		detach := l.breakWith(ctx)
		line, err := describe(l, key)
		detach()
		if l.close(); err != nil {
			return nil, client.Explain(err, subject)
		}
		lines = append(lines, key+" at "+l.addr+": "+line)
	}
	return lines, nil
}
