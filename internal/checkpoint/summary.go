package checkpoint

import (
	"fmt"
	"math/bits"
	"strings"

	"github.com/downspout-go/downspout/option"
)

// Summary says in words what is saved.
func (c *Component) Summary() string {
	var parts []string
	add := func(count int, one, many string) {
		if count == 1 {
			parts = append(parts, "1 "+one)
		} else if count > 1 {
			parts = append(parts, fmt.Sprintf("%d %s", count, many))
		}
	}
	rows, held, size := 0, 0, 0
	for _, batch := range c.Batches {
		rows += batch.Rows
	}
	for _, record := range c.Held {
		held += record.Rows
		for _, done := range record.Done {
			held -= bits.OnesCount8(done)
		}
	}
	for _, state := range c.States {
		for _, record := range state.Records {
			size += record.Size
		}
	}
	add(len(c.Positions), "position", "positions")
	add(rows, "undelivered row", "undelivered rows")
	add(held, "held tuple", "held tuples")
	if size > 0 {
		parts = append(parts, option.Size(size).String()+" of keyed state")
	}
	return strings.Join(parts, ", ")
}
