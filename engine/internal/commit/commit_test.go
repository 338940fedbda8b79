package commit

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/downspout-go/downspout/engine/internal/runtest"
	"github.com/downspout-go/downspout/topology"
)

type fakeSink struct{ opened, delivered uint64 }

func (s *fakeSink) Opened() uint64           { return s.opened }
func (s *fakeSink) DeliveredThrough() uint64 { return s.delivered }

type lastOffset struct{ atomic.Int64 }

func (l *lastOffset) Commit(_ context.Context, positions map[string]topology.Position) error {
	l.Store(positions["p"].Offset)
	return nil
}

func TestCommitsFollowTheSlowestSinkThroughALongOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := runtest.Start(t, t.TempDir(), 1<<20)
		source := NewSource(r, runtest.Component(r, "in", 1), nil)
		fast, slow, committed := new(fakeSink), new(fakeSink), new(lastOffset)
		source.Follow(fast, slow)
		source.Tell(committed)
		const batches = 2 * maxCuts
		for offset := range int64(batches) {
			source.Move(map[string]*topology.Position{"p": {Offset: offset + 1}})
			fast.opened++
			fast.delivered++
			slow.opened++
			r.Draft(source)
			source.Saved()
		}
		if len(source.cuts) > maxCuts {
			t.Errorf("%d cuts are remembered", len(source.cuts))
		}
		for _, c := range [][2]int64{{0, 0}, {10, 10}, {batches - 1, maxCuts - 1}, {batches, batches}} {
			slow.delivered = uint64(c[0])
			source.Advance()
			time.Sleep(time.Second)
			if committed.Load() != c[1] {
				t.Errorf("with %d batches delivered, offset %d is committed; want %d", c[0], committed.Load(), c[1])
			}
		}
	})
}
