package kafka

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/downspout-go/downspout/topology"
)

// Check implements topology.Checker. It says where each topic would start, and its backlog.
func (s *Spout) Check(ctx context.Context, task *topology.Task) ([]string, error) {
	src, err := s.source(task)
	if err != nil {
		return nil, err
	}
	defer src.client.Close()
	found, err := src.describe(ctx)
	if err != nil {
		return nil, err
	}
	if found.fault != nil {
		return nil, found.fault
	}
	offsets, err := src.group.offsets(ctx, found.counts)
	if err != nil {
		return nil, err
	}
	if src.measure(ctx, found, src.start); found.fault != nil {
		return nil, found.fault
	}
	if err := src.tryPermissions(ctx, found); err != nil {
		return nil, err
	}
	if len(found.counts) == 0 {
		return []string{"no topic matches topic_pattern yet"}, nil
	}
	resumptions := src.resume(found, history{positions: task.Positions, offsets: offsets, restored: true})
	var lines []string
	for _, topic := range slices.Sorted(maps.Keys(found.counts)) {
		lines = append(lines, src.report(topic, found, resumptions)...)
	}
	return lines, nil
}

// tryPermissions makes requests that need Read and change nothing: a heartbeat of no member, and a
// fetch at the end of each partition.
func (s *source) tryPermissions(ctx context.Context, found *survey) error {
	if err := s.group.Try(ctx); err != nil {
		return err
	}
	for leader, partitions := range byLeader(found.partitions) {
		for _, p := range partitions {
			p.position.Store(p.end)
		}
		f := newFetcher(s, leader, partitions, 0)
		if err := f.fetch(ctx, f.queue, 0, new(fetch)); err != nil {
			return err
		}
	}
	return nil
}

func (s *source) report(topic string, found *survey, resumptions map[*partition]resumption) []string {
	var (
		backlog  int64
		offsets  = map[string][]string{} // by origin
		warnings = map[string]bool{}
	)
	for _, p := range found.partitions {
		if r := resumptions[p]; p.topic == topic {
			backlog += p.end - r.Offset
			offsets[r.origin] = append(offsets[r.origin], fmt.Sprintf("%d:%d", p.index, r.Offset))
			if s.owns(p.index) { // The other workers' checkpoints are not at hand.
				warnings[r.warning] = true
			}
		}
	}
	lines := []string{fmt.Sprintf("topic %s, in group %s: a backlog of %s messages", topic, s.group.Name, humanize.Comma(backlog))}
	for _, origin := range slices.Sorted(maps.Keys(offsets)) {
		lines = append(lines, fmt.Sprintf("  would start at partition:offset %v, %s", offsets[origin], origin))
	}
	delete(warnings, "")
	for _, warning := range slices.Sorted(maps.Keys(warnings)) {
		lines = append(lines, "  "+warning)
	}
	return lines
}
