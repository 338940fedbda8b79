package kafka

import (
	"crypto/rand"
	"fmt"
	"strings"

	"github.com/downspout-go/downspout/topology"
)

// A stamp marks one unbroken reading of a partition: "state/topic id/random". It is saved as the Note
// of the position, and in the metadata of the group's offset. While the two agree nobody else has
// touched the group's offset, and the checkpoint, which is ahead of it, says where to resume.
//
// A new stamp is committed before anything is emitted under it, at an offset before which nothing is
// owed. So wherever a crash falls, either the checkpoint has the stamp or the group's offset is right.
func newStamp(state string, topicID [16]byte) string {
	return fmt.Sprintf("%s/%x/%s", state, topicID, rand.Text()[:12])
}

// ofOtherTopic reports whether a stamp was made for an earlier topic of the same name.
func ofOtherTopic(stamp string, topicID [16]byte) bool {
	parts := strings.Split(stamp, "/")
	if len(parts) < 3 || topicID == [16]byte{} {
		return false
	}
	id := parts[len(parts)-2]
	return id != fmt.Sprintf("%x", topicID) && strings.Trim(id, "0") != ""
}

// stamped returns the offset to commit. Its metadata repeats the offset, which exposes a tool that
// moves the one and keeps the other.
func stamped(topic string, index int32, position topology.Position) groupOffset {
	return groupOffset{topic, index, position.Offset, fmt.Sprintf("downspout %d %s", position.Offset, position.Note)}
}

// stamp returns "" for an offset that something else has written.
func (o groupOffset) stamp() string {
	if stamp, ours := strings.CutPrefix(o.metadata, fmt.Sprintf("downspout %d ", o.offset)); ours {
		return stamp
	}
	return ""
}

// A resumption is where reading a partition begins, and why there.
type resumption struct {
	topology.Position
	// origin tells the user what the offset rests on.
	origin string
	// fresh says that the stamp is new, and must be committed first.
	fresh bool
	// warning is what the operator should know.
	warning string
	// gap says that messages may have been deleted unread; missed of them, if that is known.
	gap    bool
	missed int64
}

// history is what is known of earlier reading.
type history struct {
	positions map[string]topology.Position
	offsets   map[string]groupOffset
	// restored says that positions come from a checkpoint, rather than from this run.
	restored bool
}

// resume decides where each readable partition begins.
func (s *source) resume(found *survey, past history) map[*partition]resumption {
	followed, followedAny := map[string]bool{}, false
	for name := range past.positions {
		topic, _, _ := strings.Cut(name, "/")
		followed[topic], followedAny = true, true
	}
	for _, o := range past.offsets {
		if o.stamp() != "" {
			followed[o.topic], followedAny = true, true
		}
	}
	resumptions := map[*partition]resumption{}
	for _, p := range found.readable() {
		added := followed[p.topic] || (followedAny || !past.restored) && s.matches(p.topic)
		r := s.choose(p, past, added)
		r.clamp(p)
		switch standing := past.offsets[p.name].stamp(); {
		case r.Note != "":
		case !s.task.Shared:
			r.Note, r.fresh = newStamp(s.task.StateID, p.topicID), true
		case standing != "" && !ofOtherTopic(standing, p.topicID):
			r.Note = standing // It may be a successor's, which must not be overwritten.
		default:
			r.Note, r.fresh = sharedStamp(s.task.StateID, p.topicID, past.positions[p.name].Note), true
		}
		resumptions[p] = r
	}
	return resumptions
}

// choose picks between the position, the group's offset and the start option. An added partition is one
// that appeared after reading began.
func (s *source) choose(p *partition, past history, added bool) resumption {
	position, saved := past.positions[p.name]
	offset, inGroup := past.offsets[p.name]
	stalePosition, staleOffset := ofOtherTopic(position.Note, p.topicID), ofOtherTopic(offset.stamp(), p.topicID)
	saved, inGroup = saved && !stalePosition, inGroup && !staleOffset

	checkpoint := resumption{Position: position, origin: "from the checkpoint"}
	group := resumption{Position: topology.Position{Offset: offset.offset}, origin: "from the group's offset"}
	switch {
	case saved && !inGroup:
		if past.restored {
			checkpoint.warning = "the group has no offsets, so the checkpoint is used; to start afresh, drop this spout's state"
		}
		return checkpoint
	case saved && offset.stamp() == position.Note && (position.Offset >= offset.offset || !past.restored):
		return checkpoint
	case saved && offset.stamp() == position.Note:
		group.warning = "the state is older than the group's offsets, which win over it; keyed state lacks the rows in between"
	case saved && offset.stamp() == "":
		group.warning = "the group's offsets were reset, and win over the checkpoint"
	case inGroup && offset.stamp() != "" && !strings.HasPrefix(offset.stamp(), s.task.StateID+"/"):
		group.warning = "the group's offsets were written with a state that was lost or is another process's; " +
			"rows that it had in flight may repeat, and its keyed state and dead letters are not here"
	case inGroup:
	case stalePosition || staleOffset:
		return resumption{
			Position: topology.Position{Offset: p.first}, origin: "the first of the recreated topic", gap: true,
			warning: "the topic was recreated, and is read from its start; what the old one held unread is lost",
		}
	case added && s.start == latest:
		return resumption{Position: topology.Position{Offset: p.first}, origin: "the first of a new partition"}
	case s.start == earliest:
		return resumption{Position: topology.Position{Offset: p.first}, origin: "as start says"}
	default:
		return resumption{Position: topology.Position{Offset: p.start}, origin: "as start says"}
	}
	return group
}

// clamp moves an offset that the partition does not have.
func (r *resumption) clamp(p *partition) {
	switch {
	case r.Offset < p.first:
		r.Offset, r.missed, r.gap = p.first, p.first-r.Offset, true
		r.warning = "Kafka deleted messages before they were read; going on from the oldest that is left"
	case r.Offset > p.end && p.topicID == [16]byte{}: // Without ids, this is the only sign of a new topic.
		r.Offset, r.gap = p.first, true
		r.warning = "the partition ends before the position, so it is taken to be recreated, and is read from its start"
	case r.Offset > p.end:
		r.Offset, r.gap = p.stable, true
		r.warning = "the partition ends before the position, as after a broker has lost data; going on from its end"
	}
}
