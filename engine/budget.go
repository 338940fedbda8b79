package engine

import (
	"context"
	"sync/atomic"
)

// An eighth of the memory is the spouts' for reading ahead. Open batches may take a third: one is filled
// while one is saved and one is sent.
const (
	readAheadShare = 8
	batchShare     = 3
)

// A budget counts the memory in queues, batches and unsaved dead letters. Taking never blocks: only
// spouts wait, before they read, since a bolt that waited could keep a checkpoint from freeing anything.
type budget struct {
	limit        int64
	used         atomic.Int64
	sealed       atomic.Int64 // batches waiting for delivery
	sealedBytes  atomic.Int64
	unsavedBytes atomic.Int64 // added to batches since the last checkpoint
	couriers     atomic.Int64
	freed        broadcast
}

func (b *budget) take(bytes int) { b.used.Add(int64(bytes)) }

func (b *budget) give(bytes int) {
	if b.used.Add(-int64(bytes))+int64(bytes) >= b.limit {
		b.freed.raise()
	}
}

// spent is also true once each courier has a batch in hand and another is waiting: reading further ahead
// would take memory and deliver nothing sooner.
func (b *budget) spent() bool {
	sealed := b.sealed.Load()
	return b.used.Load() >= b.limit || sealed >= maxSealed || sealed > b.couriers.Load() && b.sealedBytes.Load() >= b.limit/batchShare
}

// await returns once there is room and blocked, if given, is false.
func (b *budget) await(ctx context.Context, blocked *atomic.Bool) error {
	mustWait := func() bool { return b.spent() || blocked != nil && blocked.Load() }
	for mustWait() {
		if freed := b.freed.wait(); mustWait() {
			select {
			case <-freed:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	}
	return ctx.Err()
}
