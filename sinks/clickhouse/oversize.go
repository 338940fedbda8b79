package clickhouse

import (
	"cmp"
	"context"
	"fmt"
	"maps"

	"github.com/downspout-go/downspout/internal/clickhouse/server"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
)

const (
	// smallestSplit is the size below which a batch is not split. A limit that refuses so little is at fault itself.
	smallestSplit = 64 << 10
	// memoryPerByte is what the server is expected to need for an insert: the block, a copy by partition, and buffers.
	memoryPerByte = 4
)

// queryMemory returns the max_memory_usage of an insert, which is 0 for none.
func (c *courier) queryMemory() int {
	own, _ := c.settings[memoryLimit].(string)
	return cmp.Or(number(own), number(c.host.settings[memoryLimit].value))
}

// fitCeiling returns a refusal that splits a batch which is expected to be too large, or else nil. Splitting it
// now is safe, and after the server has run out of memory on it, it may not be.
func (c *courier) fitCeiling(batch topology.Batch) error {
	ceiling := cmp.Or(c.ceiling, anySize)
	if limit := c.queryMemory(); limit > 0 {
		ceiling = min(ceiling, max(limit/memoryPerByte, smallestSplit))
	}
	if c.flight.size <= ceiling || batch.Len() == 1 || !c.maySplit() {
		return nil
	}
	c.warnOnce(fmt.Sprintf("batches are split into inserts of up to %s, to stay within max_memory_usage or a proxy's limit; "+
		"raise that limit, or set batch.bytes lower to save the work", option.Size(ceiling)))
	return splitBySize(batch, ceiling)
}

// shrink answers a limit of size that has refused a batch.
func (c *courier) shrink(batch topology.Batch, cause error) error {
	size := option.Size(c.flight.size)
	switch {
	case !c.maySplit():
		c.ceiling = max(c.flight.size/2, smallestSplit)
		return fmt.Errorf("a batch of %s is too large, and cannot be split since some of it may be stored already; "+
			"raise max_memory_usage or the proxy's limit until it is delivered: %w", size, cause)
	case size < smallestSplit:
		c.ceiling = 0 // It would keep inserts tiny after the limit is put right.
		return fmt.Errorf("a batch of only %s is too large; raise max_memory_usage or the proxy's limit: %w", size, cause)
	case batch.Len() == 1:
		return &topology.Refusal{Rejected: map[int]error{0: fmt.Errorf("the row, of %s, is too large by itself: %w", size, cause)}}
	}
	c.ceiling = c.flight.size / 2
	return c.fitCeiling(batch)
}

// splitBySize makes parts of at most ceiling bytes, or of one row, in the batch's order.
func splitBySize(batch topology.Batch, ceiling int) error {
	parts := make([]int, 0, batch.Len())
	var part, filled int
	for _, frame := range batch.Frames {
		for row := range frame.Len() {
			size := frame.Size(row, row+1)
			if filled > 0 && filled+size > ceiling {
				part++
				filled = 0
			}
			filled += size
			parts = append(parts, part)
		}
	}
	return &topology.Refusal{Parts: parts}
}

// markBlocks counts the stores' blocks before an insert that could run out of memory. For others it returns nil.
func (c *courier) markBlocks(ctx context.Context, t *table) (map[string]int, error) {
	const farBelow = 1000
	limit := c.queryMemory()
	// Behind a balancer, the count could come from a replica that has not seen the insert yet.
	if limit == 0 || c.flight.size < limit/farBelow || c.window == 0 || c.address.balanced {
		return nil, nil
	}
	now, err := c.crowding.measure(ctx, t)
	return now.Blocks, err
}

// leftNothing reports whether an insert that failed with cause stored no rows. One that runs out of memory
// may have stored some partitions, or the table's rows and not a view's.
func (c *courier) leftNothing(ctx context.Context, t *table, batch topology.Batch, before map[string]int, cause error) bool {
	switch {
	case server.StoredNothing(cause):
		return true
	case !server.OverMemory(cause):
		return false
	case before != nil:
		if now, err := c.crowding.measure(ctx, t); err == nil && maps.Equal(now.Blocks, before) {
			return true
		}
	}
	// Other writers add blocks too. But an insert that makes only one part is stored whole or not at all.
	if len(t.views) > 0 || t.PartitionKey == "" {
		return len(t.views) == 0
	}
	partitions, err := c.partitionsOf(ctx, t, batch)
	return err == nil && len(partitions) == 1
}
