package kafka

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// A bid is what a member tells the group's leader, inside the usual consumer subscription.
type bid struct {
	State     string         `json:"state"`
	Component string         `json:"component"`
	Counts    map[string]int `json:"counts"`
	// Claim is higher the more recently the member has owned its topics.
	Claim int32 `json:"claim"`
	// Nonce makes each bid new: the coordinator answers a repeated one with the old assignment.
	Nonce string `json:"nonce"`
}

// A verdict is the leader's answer, inside the usual consumer assignment.
type verdict struct {
	// Counts repeats the bid's. After a restart, a member is handed the verdict on its previous life's bid.
	Counts map[string]int `json:"counts"`
	// Rival, if set, has one of the topics, and so this member has none.
	Rival *rival `json:"rival,omitempty"`
}

type rival struct {
	State     string `json:"state"`
	Component string `json:"component"`
	Topic     string `json:"topic"`
}

func (b bid) encode() []byte {
	data, _ := json.Marshal(b) // It has nothing that can fail.
	return (&kmsg.ConsumerMemberMetadata{Topics: slices.Sorted(maps.Keys(b.Counts)), UserData: data}).AppendTo(nil)
}

func decodeVerdict(data []byte) (v verdict, ok bool) {
	var assignment kmsg.ConsumerMemberAssignment
	ok = assignment.ReadFrom(data) == nil && json.Unmarshal(assignment.UserData, &v) == nil
	return v, ok
}

// assign gives each member all of its topics or none. A process's keyed state is built from all of
// their partitions, so they stay where they are for as long as it lives.
func assign(bids map[string][]byte) map[string][]byte {
	type bidder struct {
		bid
		id string
	}
	var bidders []bidder
	claims := map[string]int32{} // The spouts of one process rank together, so that they move together.
	for id, data := range bids {
		var subscription kmsg.ConsumerMemberMetadata
		b := bidder{id: id}
		if subscription.ReadFrom(data) == nil && json.Unmarshal(subscription.UserData, &b.bid) == nil {
			bidders = append(bidders, b)
			claims[b.State] = max(claims[b.State], b.Claim)
		}
	}
	slices.SortFunc(bidders, func(a, b bidder) int {
		return cmp.Or(cmp.Compare(claims[b.State], claims[a.State]), cmp.Compare(a.State, b.State),
			cmp.Compare(b.Claim, a.Claim), cmp.Compare(a.id, b.id))
	})

	assignments := map[string][]byte{}
	owners := map[string]*rival{}
	for _, b := range bidders {
		topics, v := slices.Sorted(maps.Keys(b.Counts)), verdict{Counts: b.Counts}
		for _, topic := range topics {
			v.Rival = cmp.Or(v.Rival, owners[topic])
		}
		var assignment kmsg.ConsumerMemberAssignment
		if v.Rival == nil {
			for _, topic := range topics {
				owners[topic] = &rival{b.State, b.Component, topic}
				whole := kmsg.ConsumerMemberAssignmentTopic{Topic: topic, Partitions: indexes(b.Counts[topic])}
				assignment.Topics = append(assignment.Topics, whole)
			}
		}
		assignment.UserData, _ = json.Marshal(v) // It has nothing that can fail.
		assignments[b.id] = assignment.AppendTo(nil)
	}
	return assignments
}
