package engine

import (
	"sync"
	"sync/atomic"

	"github.com/downspout-go/downspout/internal/health"
)

// The meters that the engine keeps for each component.
const (
	meterRowsIn       = "rows_in_total"
	meterRowsOut      = "rows_out_total"
	meterBusy         = "busy_nanoseconds_total"
	meterDeadLetters  = "dead_letters_total"
	meterDamaged      = "damaged_records_total"
	meterDelivered    = "rows_delivered_total"
	meterBatches      = "batches_delivered_total"
	meterDeliveryTime = "delivery_nanoseconds_total"
	meterRetries      = "delivery_retries_total"
	meterFailing      = "failing_deliveries"
	meterDelay        = "last_delay_nanoseconds"
	meterUndelivered  = "undelivered_rows"
	meterStateSize    = "state_bytes"
	meterWatermark    = "watermark_unix_seconds"
	meterPressure     = "batches_sealed_by_pressure_total"
	meterRepeats      = "repeats_dropped_total"
)

// The meters of the engine itself.
const (
	meterCheckpoints  = "checkpoints_total"
	meterLongestPause = "longest_pause_nanoseconds"
	meterMemory       = "memory_bytes"
	meterLetterSize   = "dead_letter_bytes"
)

// The samples that Options.Observe is given.
const (
	SampleBatchRows         = "batch_rows"
	SampleDeliverySeconds   = "batch_delivery_seconds"
	SampleDelaySeconds      = "batch_delay_seconds" // from the source getting a batch's oldest row to its delivery
	SampleCheckpointSeconds = "checkpoint_duration_seconds"
)

type meters struct{ byName sync.Map }

func (m *meters) get(name string) *atomic.Int64 {
	meter, found := m.byName.Load(name)
	if !found {
		meter, _ = m.byName.LoadOrStore(name, new(atomic.Int64))
	}
	return meter.(*atomic.Int64)
}

func (m *meters) read() map[string]int64 {
	values := map[string]int64{}
	for name, meter := range m.byName.Range {
		values[name.(string)] = meter.(*atomic.Int64).Load()
	}
	return values
}

// Meters returns every counter and gauge, by component and name. The engine's own are under "".
func (e *Engine) Meters() map[string]map[string]int64 {
	e.meters.get(meterMemory).Store(e.budget.used.Load())
	all := map[string]map[string]int64{"": e.meters.read()}
	for _, n := range e.nodes {
		all[n.Name] = n.meters.read()
	}
	return all
}

// A Condition says whether a component is working, waiting, paused or losing, with the cause and since when.
type Condition = health.Condition

// Conditions returns each component's condition, by name. The engine's own is under "".
func (e *Engine) Conditions() map[string]Condition {
	all := map[string]Condition{"": e.keeper.board.Condition("")}
	for _, n := range e.nodes {
		all[n.Name] = e.keeper.board.Condition(n.Name)
	}
	return all
}

func (e *Engine) total(meter string) (sum int64) {
	for _, n := range e.nodes {
		sum += n.meters.read()[meter]
	}
	return sum
}
