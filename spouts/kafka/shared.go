package kafka

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/downspout-go/downspout/internal/kafkaclient"
	"github.com/downspout-go/downspout/topology"
)

// With shared state each worker reads a fixed share of the partitions, and is no member of the group.

// owns reports whether the partition with an index is this worker's.
func (s *source) owns(index int32) bool {
	return !s.task.Shared || int(index)%s.task.Workers == s.task.Worker
}

// describeOwn is describe without the other workers' partitions.
func (s *source) describeOwn(ctx context.Context) (*survey, error) {
	found, err := s.describe(ctx)
	if err == nil {
		found.partitions = slices.DeleteFunc(found.partitions, func(p *partition) bool { return !s.owns(p.index) })
	}
	return found, err
}

// ownOffsets leaves out the other workers' offsets, which would make it seem that this one had begun a topic.
func (s *source) ownOffsets(ctx context.Context, counts map[string]int) (map[string]groupOffset, error) {
	offsets, err := s.group.offsets(ctx, counts)
	maps.DeleteFunc(offsets, func(_ string, o groupOffset) bool { return !s.owns(o.index) })
	return offsets, err
}

// sharedStamp follows from the stamp before it. Kafka takes a non-member's commit even from a process that has
// been replaced, and this way that process can only repeat the stamp of its successor.
func sharedStamp(state string, topicID [16]byte, previous string) string {
	sum := sha256.Sum256([]byte(previous))
	return fmt.Sprintf("%s/%x/%x", state, topicID, sum[:6])
}

// keepOwn forgets the positions that came with a change in the number of workers, and are now another's.
func (r *reader) keepOwn(t *term, out topology.SpoutOutput) {
	for name := range r.positions {
		_, suffix, _ := strings.Cut(name, "/")
		if index, err := strconv.ParseInt(suffix, 10, 32); err == nil && !r.owns(int32(index)) {
			delete(r.positions, name)
			out.ForgetPosition(name)
		}
	}
	for topic, count := range t.counts {
		// A worker with no partition of a topic must still know a later one for new.
		if name := topic + "/none"; count <= r.task.Worker {
			r.positions[name] = topology.Position{}
			out.SetPosition(name, r.positions[name])
		}
	}
	if len(t.partitions) == 0 && t.fault == nil {
		r.task.SetLag("none", topology.Ended) // Until a spout names a partition, the watermark waits for it.
	}
}

// wasReset reports whether something else has moved an offset, which Kafka allows while a group has no members.
func (r *reader) wasReset(ctx context.Context, t *term) bool {
	offsets, _ := r.ownOffsets(ctx, t.counts) // The next survey asks again.
	for p := range t.resumptions {
		if offset, inGroup := offsets[p.name]; inGroup && offset.stamp == "" {
			return true
		}
	}
	return false
}

// awaitOthers keeps copies with and without shared state from reading side by side: they meet in no group.
func (r *reader) awaitOthers(ctx context.Context) error {
	workers := &kafkaclient.Group{Client: r.client, Name: r.group.Name + kafkaclient.WorkersSuffix}
	switch {
	case r.resumed || r.task.DryRun:
	case r.task.Shared && r.group.Occupied(ctx):
		return r.group.occupied()
	case !r.task.Shared && !r.joined && workers.Occupied(ctx):
		return fmt.Errorf("copies with shared state are running in group %q, so this one is a standby; to share the work, give it their state and workers", workers.Name)
	}
	return nil
}

func (g *group) occupied() error {
	return fmt.Errorf("group %q has members, such as a copy without shared state; stop them, or set another group", g.Name)
}
