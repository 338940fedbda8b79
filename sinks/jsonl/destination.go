package jsonl

import (
	"github.com/downspout-go/downspout/internal/place"
)

// Destination implements topology.Destined.
func (s *Sink) Destination() string {
	if s.Path == "-" {
		return "" // Each process has its own.
	}
	return "file " + place.File(s.Path)
}
