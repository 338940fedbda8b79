package kafka

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/downspout-go/downspout/topology"
)

// A resumption is where reading a partition begins, and why there.
type resumption struct {
	position
	// origin tells the user what the offset rests on.
	origin string
	// fresh says that the stamp is new, and must be committed first.
	fresh bool
	// warning is what the operator should know, and detail what it means for this partition.
	warning, detail string
	// gap says that messages may have been deleted unread; missed of them, if that is known.
	gap    bool
	missed int64
	// recreated says that the position belonged to an earlier topic of the same name.
	recreated bool
}

// history is what is known of earlier reading.
type history struct {
	positions map[string]topology.Position
	offsets   map[string]groupOffset
	// restored says that positions come from a checkpoint, rather than from this run.
	restored bool
}

// resume decides where each readable partition begins. It faults a partition for which it cannot tell yet.
func (s *source) resume(ctx context.Context, found *survey, past history) map[*partition]resumption {
	resumptions := s.chooseAll(found, past)
	divergences := s.findDivergences(ctx, resumptions)
	for _, p := range found.partitions {
		r, chosen := resumptions[p]
		if chosen && p.fault == nil {
			p.fault = r.fit(p, divergences)
			p.doubted = p.fault != nil
		}
		if p.fault != nil {
			found.blame(p.fault)
			delete(resumptions, p)
			continue
		}
		s.stamp(&r, p, past)
		resumptions[p] = r
	}
	return resumptions
}

func (s *source) chooseAll(found *survey, past history) map[*partition]resumption {
	followed := map[string]bool{}
	for name := range past.positions {
		topic, _, _ := strings.Cut(name, "/")
		followed[topic] = true
	}
	for _, o := range past.offsets {
		if o.stamp != "" {
			followed[o.topic] = true
		}
	}
	if s.sample > 0 && past.restored {
		return sample(found.readable(), int64(s.sample))
	}
	resumptions := map[*partition]resumption{}
	for _, p := range found.readable() {
		added := followed[p.topic] || (len(followed) > 0 || !past.restored) && s.matches(p.topic)
		resumptions[p] = s.choose(p, past, added)
	}
	return resumptions
}

// sample begins about count messages before the partitions' ends. The shortest partitions come first, so that the
// others make up for them.
func sample(partitions []*partition, count int64) map[*partition]resumption {
	held := func(p *partition) int64 { return min(p.stable, p.last) - p.first }
	slices.SortFunc(partitions, func(a, b *partition) int { return cmp.Compare(held(a), held(b)) })
	resumptions := map[*partition]resumption{}
	for i, p := range partitions {
		share := min(count/int64(len(partitions)-i), held(p))
		count -= share
		resumptions[p] = at(p.first+held(p)-share, "the latest messages")
	}
	return resumptions
}

func at(offset int64, origin string) resumption {
	return resumption{position: position{offset: offset, epoch: noEpoch}, origin: origin}
}

// choose picks between the position, the group's offset and the start option. An added partition is one
// that appeared after reading began.
func (s *source) choose(p *partition, past history, added bool) resumption {
	note, saved := past.positions[p.name]
	offset, inGroup := past.offsets[p.name]
	checkpoint := resumption{position: restore(note), origin: "from the checkpoint"}
	group := at(offset.offset, "from the group's offset")
	group.epoch = offset.epoch

	stalePosition, staleOffset := ofOtherTopic(checkpoint.stamp, p.topicID), ofOtherTopic(offset.stamp, p.topicID)
	saved = saved && !stalePosition
	inGroup = inGroup && !staleOffset
	switch {
	case saved && !inGroup:
		if past.restored {
			checkpoint.warning = "the group has no offsets, so the checkpoint is used; to start afresh, drop this spout's state"
		}
		return checkpoint
	case saved && offset.stamp == checkpoint.stamp && (!checkpoint.behind(offset.position) || !past.restored):
		return checkpoint
	case saved && offset.stamp == checkpoint.stamp:
		group.warning = "the state is older than the group's offsets, which win over it; keyed state lacks the rows in between"
	case saved && offset.stamp == "":
		group.warning = "the group's offsets were reset, and win over the checkpoint"
	case inGroup && offset.stamp != "" && !strings.HasPrefix(offset.stamp, s.task.StateID+"/") && !s.task.DryRun:
		// A dry run has a state of its own on purpose.
		group.warning = "the group's offsets were written with a state that was lost or is another process's; " +
			"rows that it had in flight may repeat, and its keyed state and dead letters are not here"
	case inGroup:
	case stalePosition || staleOffset:
		first := at(p.first, "the first of the recreated topic")
		first.recreated = true
		first.report("the topic was recreated, and is read from its start; what the old one held unread is lost")
		return first
	case added && s.start == latest:
		return at(p.first, "the first of a new partition")
	case s.start == earliest:
		return at(p.first, "as start says")
	default:
		return at(p.start, "as start says")
	}
	return group
}

func (r *resumption) report(gap string) {
	r.gap = true
	r.warning = gap
}

// fit moves a position that the partition does not have. It returns an error instead where that would move it back
// on the word of one broker, or of a leader older than the position: that broker may be cut off from the others.
func (r *resumption) fit(p *partition, divergences map[*partition]int64) error {
	diverged, known := divergences[p]
	truncated := known && diverged < r.offset
	hasID := p.topicID != [16]byte{}
	switch {
	case r.offset > p.end && r.epoch > p.epoch && hasID:
		return fmt.Errorf("the broker at %s leads %s in epoch %d, and it has been read in epoch %d; "+
			"that broker is out of date", p.leader, p.name, p.epoch, r.epoch)
	case (truncated || r.offset > p.end || r.recreated) && !p.confirmed:
		return fmt.Errorf("one broker says that %s no longer has offset %d, and no other answers to confirm that",
			p.name, r.offset)
	case truncated:
		r.detail = fmt.Sprintf("%d read and since lost", r.offset-diverged)
		r.report("a new leader lacks messages that had been read, as after an unclean election; " +
			"going on from where its log differs")
		r.moveTo(diverged, p.epoch)
	case r.offset > p.end && !hasID: // Without ids, this is the only sign of a new topic.
		r.report("the partition ends before the position, so it is taken to be recreated, and is read from its start")
		r.moveTo(p.first, noEpoch)
	case r.offset > p.end:
		r.report("the partition ends before the position, as after a broker has lost data; going on from its end")
		r.moveTo(p.stable, p.epoch)
	case r.offset == p.end && r.epoch == noEpoch: // No message may come to tell the epoch before the leader changes.
		r.epoch = p.epoch
	}
	if r.offset < p.first {
		r.missed = p.first - r.offset
		r.detail = fmt.Sprintf("%d missed", r.missed)
		r.report("Kafka deleted messages before they were read; going on from the oldest that is left")
		r.moveTo(p.first, noEpoch)
	}
	return nil
}

func (r *resumption) moveTo(offset int64, epoch int32) {
	r.offset = offset
	r.epoch = epoch
}

// stamp gives a stamp to a resumption that does not go on from the checkpoint.
func (s *source) stamp(r *resumption, p *partition, past history) {
	switch standing := past.offsets[p.name].stamp; {
	case r.stamp != "":
	case !s.task.Shared:
		r.stamp = newStamp(s.task.StateID, p.topicID)
		r.fresh = true
	case standing != "" && !ofOtherTopic(standing, p.topicID):
		r.stamp = standing // It may be a successor's, which must not be overwritten.
	default:
		r.stamp = sharedStamp(s.task.StateID, p.topicID, restore(past.positions[p.name]).stamp)
		r.fresh = true
	}
}
