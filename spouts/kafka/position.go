package kafka

import (
	"crypto/rand"
	"fmt"
	"strconv"
	"strings"

	"github.com/downspout-go/downspout/internal/kafkaclient"
	"github.com/downspout-go/downspout/topology"
)

const noEpoch = kafkaclient.NoEpoch

// A position is a place in a partition, as a checkpoint or the group holds it.
type position struct {
	// offset is the next message to read.
	offset int64
	// epoch is the leader epoch of the message before it, or noEpoch. After a change of leader it lets the new one
	// say whether it has that message too.
	epoch int32
	// stamp marks one unbroken reading of the partition: "state/topic id/random". It is saved in the checkpoint, and
	// in the metadata of the group's offset. While the two agree nobody else has touched the group's offset, and the
	// checkpoint, which is ahead of it, says where to resume. It is "" for an offset that something else has written.
	//
	// A new stamp is committed before anything is emitted under it, at an offset before which nothing is owed. So
	// wherever a crash falls, either the checkpoint has the stamp or the group's offset is right.
	stamp string
}

// epochLabel follows the stamp in a saved position's Note, if the epoch is known.
const epochLabel = " epoch "

func (p position) saved() topology.Position {
	if p.epoch == noEpoch {
		return topology.Position{Offset: p.offset, Note: p.stamp}
	}
	return topology.Position{Offset: p.offset, Note: p.stamp + epochLabel + strconv.Itoa(int(p.epoch))}
}

func restore(saved topology.Position) position {
	stamp, number, _ := strings.Cut(saved.Note, epochLabel)
	epoch, err := strconv.ParseInt(number, 10, 32)
	if err != nil {
		epoch = noEpoch
	}
	return position{offset: saved.Offset, epoch: int32(epoch), stamp: stamp}
}

// metadata is committed with the offset. It repeats the offset, which exposes a tool that moves the one and keeps
// the other.
func (p position) metadata() string { return fmt.Sprintf("downspout %d %s", p.offset, p.stamp) }

// committedPosition trusts the epoch only beside a stamp: kafka-go, for one, commits 0 when it does not know it.
func committedPosition(offset int64, epoch int32, metadata string) position {
	if stamp, ours := strings.CutPrefix(metadata, fmt.Sprintf("downspout %d ", offset)); ours {
		return position{offset: offset, epoch: epoch, stamp: stamp}
	}
	return position{offset: offset, epoch: noEpoch}
}

// behind reports whether p was reached before other, in one reading. Offsets go back only when a new leader has
// lost messages, and then the epoch goes up.
func (p position) behind(other position) bool {
	return p.offset < other.offset && (other.epoch == noEpoch || p.epoch <= other.epoch)
}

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
