package clickhouse

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// A router delivers each batch to its shards, side by side.
type router struct {
	lanes []*lane
	byID  map[string]*lane
	home  *lane
}

// A lane is the way to one shard. It gets two shares of a batch if that shard replaces another.
type lane struct {
	sync.Mutex
	*courier
}

// Deliver implements topology.Courier.
func (r *router) Deliver(ctx context.Context, batch topology.Batch) error {
	if batch.Len() == 0 {
		return nil
	}
	place, placed := placementOf(batch.Frames)
	if !placed {
		return r.home.Deliver(ctx, batch)
	}
	fields := batch.Frames[0].Schema().Fields()
	key := len(fields) - 1
	shares, frames, first := make([]share, len(place.shards)), make([][]*tuple.Frame, len(place.shards)), 0
	for _, frame := range batch.Frames {
		for i, rows := range place.deal(frame.Column(key)) {
			if len(rows) == 0 {
				continue
			}
			selected := frame.Select(rows)
			defer selected.Release()
			frames[i] = append(frames[i], selected)
			for _, row := range rows {
				shares[i].rows = append(shares[i].rows, first+int(row))
			}
		}
		first += frame.Len()
	}
	var sending sync.WaitGroup
	for i, id := range place.shards {
		l := r.byID[id]
		shares[i].destination = id
		if l != nil {
			shares[i].destination = l.shard
		}
		switch {
		case frames[i] == nil:
		case slices.Contains(batch.Stalled, shares[i].destination):
			shares[i].err = errBehind
		case l == nil:
			shares[i].err = fmt.Errorf("a saved batch has rows for shard %s, then number %d of %d, which is not in shards and may have them already; "+
				"list it until they are delivered or, if its data is gone for good, give another shard replaces: [%[1]q]", id, i+1, len(shares))
		default:
			sending.Go(func() {
				l.Lock()
				defer l.Unlock()
				shares[i].err = l.Deliver(ctx, topology.Batch{Token: batch.Token + "-" + id, Frames: viewAs(fields[:key], frames[i]), Resent: batch.Resent})
			})
		}
	}
	sending.Wait()
	mayBeUp := func(s share) bool { return !s.hasFailed() || errors.Is(s.err, errBehind) }
	if len(shares) == len(r.lanes) && !slices.ContainsFunc(shares, mayBeUp) {
		return shares[0].err // Every shard is down, so nothing is gained by reading on.
	}
	return outcome(slices.DeleteFunc(shares, func(s share) bool { return s.rows == nil }), batch.Len())
}

// Close implements io.Closer.
func (r *router) Close() error {
	for _, l := range r.lanes {
		_ = l.Close() // It cannot fail.
	}
	return nil
}
