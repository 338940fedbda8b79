package kafka

import (
	"github.com/downspout-go/downspout/internal/place"
)

// Destination implements topology.Destined.
func (s *Sink) Destination() string {
	return "kafka " + place.Hosts(s.Brokers, "9092") + " " + s.Topic
}
