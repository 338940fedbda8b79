package tuning

import (
	"context"
	"time"

	"github.com/downspout-go/downspout/service/internal/standin"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// A loop is a spout that emits its rows over and over, at a rate per second or, if that is zero, flat out.
type loop struct {
	rows *tuple.Frame
	rate int
	once bool // It ends after the last row instead.

	began time.Time
	sent  int
}

func (l *loop) Declare(d *topology.Declaration) error {
	d.Single = true
	d.Stream(topology.Default, l.rows.Schema().Fields()...)
	return nil
}

func (l *loop) Open(context.Context, *topology.Task) (topology.Reader, error) { return l, nil }

func (l *loop) Next(ctx context.Context, out topology.SpoutOutput) error {
	const pause = 10 * time.Millisecond
	if l.began.IsZero() {
		l.began = time.Now()
	}
	count := tuple.FrameRows
	if l.rate > 0 {
		due := func() int { return int(time.Since(l.began).Seconds()*float64(l.rate)) - l.sent }
		if due() < count {
			select {
			case <-time.After(pause):
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		count = min(count, due())
	}
	if l.once {
		if l.sent == l.rows.Len() {
			return topology.ErrDrained
		}
		count = min(count, l.rows.Len()-l.sent)
	}
	for frame := out.Frame(topology.Default); count > 0 && !frame.Full(); {
		from := l.sent % l.rows.Len()
		take := min(count, l.rows.Len()-from, tuple.FrameRows/8)
		standin.Copy(frame, l.rows, from, from+take)
		l.sent, count = l.sent+take, count-take
	}
	return nil
}
