package kafka

import (
	"context"
	"errors"

	"github.com/segmentio/kafka-go"

	"github.com/downspout-go/downspout/internal/kafkaclient"
	"github.com/downspout-go/downspout/topology"
)

// Commit implements topology.Committer.
func (r *reader) Commit(ctx context.Context, positions map[string]topology.Position) error {
	select {
	case <-r.begun: // The engine may commit a restored checkpoint before the group has been joined.
	case <-ctx.Done():
		return ctx.Err()
	}
	if r.task.Shared {
		return r.commitUnder(ctx, nil, positions)
	}
	if r.member == nil { // A dry run.
		return nil
	}
	for {
		held, err := r.member.acquire(ctx, nil)
		if err != nil || held == nil || held.Rival != nil {
			return err
		}
		if err := r.commitUnder(ctx, held, positions); !kafkaclient.Outdated(err) {
			return err
		}
	}
}

// commitUnder moves only the offsets that still bear the position's stamp, or have expired. Any other
// was written since the position was taken, and stands.
func (r *reader) commitUnder(ctx context.Context, held *lease, positions map[string]topology.Position) error {
	r.offsetsMu.Lock()
	defer r.offsetsMu.Unlock()
	counts := r.counts
	if held != nil {
		counts = held.Counts
	}
	offsets, err := r.group.offsets(ctx, counts)
	if err != nil {
		return unlessDeleted(err)
	}
	var moved []groupOffset
	for topic, count := range counts {
		for index := range int32(count) {
			name := partitionName(topic, index)
			note, saved := positions[name]
			offset, inGroup := offsets[name]
			reached := restore(note)
			if saved && r.owns(index) && (!inGroup || offset.stamp == reached.stamp && offset.position != reached) {
				moved = append(moved, groupOffset{topic, index, reached})
			}
		}
	}
	return unlessDeleted(r.group.commit(ctx, held, moved))
}

// unlessDeleted passes over a deleted topic, which has no offsets to keep.
func unlessDeleted(err error) error {
	if errors.Is(err, kafka.UnknownTopicOrPartition) {
		return nil
	}
	return err
}
