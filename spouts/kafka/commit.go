package kafka

import (
	"context"
	"errors"

	"github.com/segmentio/kafka-go"

	"github.com/downspout-go/downspout/topology"
)

// Commit implements topology.Committer.
func (r *reader) Commit(ctx context.Context, positions map[string]topology.Position) error {
	select {
	case <-r.begun: // The engine may commit a restored checkpoint before the group has been joined.
	case <-ctx.Done():
		return ctx.Err()
	}
	for r.member != nil {
		held, err := r.member.acquire(ctx, nil)
		if err != nil || held == nil || held.Rival != nil {
			return err
		}
		err = r.commitUnder(ctx, held, positions)
		if errors.Is(err, kafka.UnknownTopicOrPartition) {
			break // A deleted topic has no offsets to keep.
		}
		if !outdated(err) {
			return err
		}
	}
	return nil
}

// commitUnder moves only the offsets that still bear the position's stamp, or have expired. Any other
// was written since the position was taken, and stands.
func (r *reader) commitUnder(ctx context.Context, held *lease, positions map[string]topology.Position) error {
	r.offsetsMu.Lock()
	defer r.offsetsMu.Unlock()
	offsets, err := r.group.offsets(ctx, held.Counts)
	if err != nil {
		return err
	}
	var moved []groupOffset
	for topic, count := range held.Counts {
		for index := range int32(count) {
			name := partitionName(topic, index)
			position, saved := positions[name]
			offset, inGroup := offsets[name]
			if saved && (!inGroup || offset.stamp() == position.Note && offset.offset != position.Offset) {
				moved = append(moved, stamped(topic, index, position))
			}
		}
	}
	return r.group.commit(ctx, held, moved)
}
