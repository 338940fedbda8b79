package clickhouse

import (
	"cmp"
	"strings"

	"github.com/downspout-go/downspout/internal/place"
)

// Destination implements topology.Destined.
func (s *Sink) Destination() string {
	hosts, path, query := place.SplitURL(string(s.URL))
	table := s.Table
	if !strings.Contains(table, ".") {
		table = cmp.Or(query.Get("database"), path, "default") + "." + table
	}
	// One server listens on all of these ports.
	return "clickhouse " + place.Hosts(hosts, "9000", "9440", "8123", "8443") + " " + table
}
