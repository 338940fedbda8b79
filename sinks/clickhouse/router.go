package clickhouse

import (
	"context"
	"errors"
	"fmt"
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

// A share is one shard's rows of a batch.
type share struct {
	rows []int // their numbers in the batch
	err  error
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
		switch l := r.byID[id]; {
		case frames[i] == nil:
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
	return outcome(shares, batch.Len())
}

// outcome joins the shards' answers. Rows that have landed leave the batch, so that they are not sent again
// through another shard's outage. Only when no other rows are left is a batch split under new tokens.
func outcome(shares []share, rows int) error {
	var faults []error
	var delivered int
	for _, s := range shares {
		if s.err == nil {
			delivered += len(s.rows)
		}
	}
	if delivered == rows {
		return nil
	}
	joint, parts := &topology.Refusal{Rejected: map[int]error{}}, make([]int, rows)
	if delivered > 0 {
		joint.Delivered = make([]bool, rows)
	}
	for _, s := range shares {
		refusal, refused := errors.AsType[*topology.Refusal](s.err)
		if s.err != nil && !refused {
			faults = append(faults, s.err)
			continue
		}
		for i, row := range s.rows {
			switch {
			case !refused:
				joint.Delivered[row] = true
			case refusal.Rejected[i] != nil:
				joint.Rejected[row] = refusal.Rejected[i]
			case refusal.Parts != nil:
				parts[row] = refusal.Parts[i]
			}
		}
	}
	switch {
	case delivered > 0 || len(joint.Rejected) > 0:
		return joint
	case faults != nil:
		return faults[0]
	}
	return &topology.Refusal{Parts: parts}
}

// Close implements io.Closer.
func (r *router) Close() error {
	for _, l := range r.lanes {
		_ = l.Close() // It cannot fail.
	}
	return nil
}
