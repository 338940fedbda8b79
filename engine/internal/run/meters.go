package run

import (
	"sync"
	"sync/atomic"
)

const (
	meterCheckpoints = "checkpoints_total"
	meterDamaged     = "damaged_records_total"
	meterRowsOut     = "rows_out_total"
	meterRowsIn      = "rows_in_total"
)

// The samples that Run.Observe is given.
const (
	SampleBatchRows         = "batch_rows"
	SampleDeliverySeconds   = "batch_delivery_seconds"
	SampleDelaySeconds      = "batch_delay_seconds"
	SampleCheckpointSeconds = "checkpoint_duration_seconds"
)

// Meters are counters and gauges by name. They are safe for concurrent use.
type Meters struct{ byName sync.Map }

// Get returns a meter, which exists from then on.
func (m *Meters) Get(name string) *atomic.Int64 {
	meter, found := m.byName.Load(name)
	if !found {
		meter, _ = m.byName.LoadOrStore(name, new(atomic.Int64))
	}
	return meter.(*atomic.Int64)
}

// Read returns the value of every meter.
func (m *Meters) Read() map[string]int64 {
	values := map[string]int64{}
	for name, meter := range m.byName.Range {
		values[name.(string)] = meter.(*atomic.Int64).Load()
	}
	return values
}
