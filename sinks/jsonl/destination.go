package jsonl

import (
	"github.com/downspout-go/downspout/internal/place"
)

// Destination implements topology.Destined.
func (s *Sink) Destination() string {
	if s.Path == "-" {
		return "standard output"
	}
	return "file " + place.File(s.Path)
}
