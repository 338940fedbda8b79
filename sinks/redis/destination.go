package redis

import (
	"cmp"

	"github.com/downspout-go/downspout/internal/place"
)

// Destination implements topology.Destined.
func (s *Sink) Destination() string {
	hosts, database, _ := place.SplitURL(string(s.URL))
	return "redis " + place.Hosts(hosts, "6379") + " " + cmp.Or(database, "0") + " " + s.Key
}
