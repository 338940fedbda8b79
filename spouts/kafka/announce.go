package kafka

import (
	"fmt"
	"maps"
	"strings"
)

// announce logs a change of role, and each kind of warning once for all the partitions that it concerns.
func (r *reader) announce(t *term) {
	log := r.task.Log.With("group", r.group.Name)
	switch {
	case t.standby() && !r.term.standby():
		r.task.Meter("standby").Store(1)
		log.Warn("another process in the group reads the topics, so this one is a standby, and takes over if that one stops; "+
			"to share the work, give every copy one shared state (s3://bucket/prefix or file:///directory) and set workers; "+
			"to read them independently, set another group", "topic", t.lease.Rival.Topic)
	case !t.standby() && (!r.resumed || r.term.standby() || !maps.Equal(t.counts, r.term.counts)):
		r.task.Meter("standby").Store(0)
		log.Info("reading from Kafka", "topics", len(t.counts), "partitions", len(t.partitions))
		if len(t.counts) == 0 && t.fault == nil {
			log.Warn("no topic matches topic_pattern yet", "topic_pattern", r.pattern.String())
		}
	}
	concerned := map[string][]string{}
	for _, p := range t.partitions {
		resumption := t.resumptions[p]
		if resumption.warning == "" {
			continue
		}
		place := fmt.Sprintf("%s at %d", p.name, resumption.offset)
		if resumption.detail != "" {
			place += " (" + resumption.detail + ")"
		}
		if resumption.gap {
			r.task.Meter("gaps_total").Add(1)
			r.task.Meter("missed_messages_total").Add(resumption.missed)
		}
		concerned[resumption.warning] = append(concerned[resumption.warning], place)
	}
	for warning, places := range concerned {
		log.Warn(warning, "partitions", strings.Join(places, ", "))
	}
}
