package kafka

import (
	"cmp"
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
	src.measure(ctx, found)
	resumptions := src.resume(ctx, found, history{positions: task.Positions, offsets: offsets, restored: true})
	if found.fault != nil {
		return nil, found.fault
	}
	if err := cmp.Or(src.group.Try(ctx), src.tryReading(ctx, found)); err != nil {
		return nil, err
	}
	if len(found.counts) == 0 {
		return []string{"no topic matches topic_pattern yet"}, nil
	}
	var lines []string
	for _, topic := range slices.Sorted(maps.Keys(found.counts)) {
		lines = append(lines, src.report(topic, found, resumptions)...)
	}
	return lines, nil
}

func (s *source) report(topic string, found *survey, resumptions map[*partition]resumption) []string {
	var (
		backlog  int64
		offsets  = map[string][]string{} // by origin
		warnings = map[string]bool{}
	)
	for _, p := range found.partitions {
		if r := resumptions[p]; p.topic == topic {
			backlog += max(min(p.end, p.last)-r.offset, 0)
			offsets[r.origin] = append(offsets[r.origin], fmt.Sprintf("%d:%d", p.index, r.offset))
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
