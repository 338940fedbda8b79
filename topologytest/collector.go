package topologytest

import (
	"context"
	"sync"
	"time"

	"github.com/downspout-go/downspout/batching"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// A Collector is a sink that keeps its tuples for the test. Like a ClickHouse table, it outlasts restarts
// and ignores a batch whose token it has seen.
type Collector struct {
	// Demand is what it asks of its input. The zero Demand asks for every field but the source's facts.
	Demand topology.Demand
	// Limits are its batching. The interval is 10 ms unless set.
	Limits batching.Limits

	mu      sync.Mutex
	tokens  map[string]bool
	tuples  []tuple.Tuple
	batches []int
}

// Needs implements topology.Needer.
func (c *Collector) Needs(context.Context, topology.Inquiry) (topology.Demand, error) {
	demand := c.Demand
	demand.Rest = demand.Rest || len(demand.Fields) == 0 && !demand.Facts
	return demand, nil
}

// Declare implements topology.Bolt.
func (c *Collector) Declare(d *topology.Declaration) error {
	_, err := d.Input()
	return err
}

// Open implements topology.Bolt.
func (c *Collector) Open(_ context.Context, task *topology.Task) (topology.Executor, error) {
	target, limits := batching.Target{Writer: c}, c.Limits
	for _, field := range task.Input.Fields() {
		target.Columns = append(target.Columns, batching.Column{Name: field.Name})
	}
	if limits.Interval == 0 {
		limits.Interval = 10 * time.Millisecond
	}
	return batching.Open(task, limits, target)
}

// Deliver implements topology.Courier.
func (c *Collector) Deliver(_ context.Context, batch topology.Batch) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.tokens[batch.Token] {
		return nil
	}
	if c.tokens == nil {
		c.tokens = map[string]bool{}
	}
	c.tokens[batch.Token], c.batches = true, append(c.batches, batch.Len())
	for _, frame := range batch.Frames {
		kept := tuple.MustSchema(frame.Schema().Fields()...).NewFrame()
		kept.AppendRange(frame, 0, frame.Len())
		for row := range kept.Len() {
			c.tuples = append(c.tuples, kept.Tuple(row))
		}
	}
	return nil
}

// Tuples returns what has been delivered, in order.
func (c *Collector) Tuples() []tuple.Tuple {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.tuples[:len(c.tuples):len(c.tuples)]
}

// Batches returns the number of rows in each batch.
func (c *Collector) Batches() []int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.batches[:len(c.batches):len(c.batches)]
}

// Len returns the number of tuples.
func (c *Collector) Len() int { return len(c.Tuples()) }

// JSON returns each tuple as a JSON object.
func (c *Collector) JSON() []string {
	return c.each(func(t tuple.Tuple) string { return string(t.AppendJSON(nil)) })
}

// Strings returns one field of each tuple as text.
func (c *Collector) Strings(field string) []string {
	return c.each(func(t tuple.Tuple) string { return t.String(field) })
}

func (c *Collector) each(text func(tuple.Tuple) string) []string {
	var texts []string
	for _, t := range c.Tuples() {
		texts = append(texts, text(t))
	}
	return texts
}
