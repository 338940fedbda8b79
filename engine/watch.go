package engine

import (
	"github.com/downspout-go/downspout/engine/internal/run"
	"github.com/downspout-go/downspout/internal/health"
	"github.com/downspout-go/downspout/internal/plan"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

const meterMemory = "memory_bytes"

// The samples that Options.Observe is given.
const (
	SampleBatchRows       = run.SampleBatchRows
	SampleDeliverySeconds = run.SampleDeliverySeconds
	// SampleDelaySeconds is from the source getting a batch's oldest row to its delivery.
	SampleDelaySeconds      = run.SampleDelaySeconds
	SampleCheckpointSeconds = run.SampleCheckpointSeconds
)

// Meters returns every counter and gauge, by component and name. The engine's own are under "".
func (e *Engine) Meters() map[string]map[string]int64 {
	e.run.Meters.Get(meterMemory).Store(e.run.Budget.Used())
	all := map[string]map[string]int64{"": e.run.Meters.Read()}
	for _, c := range e.components {
		all[c.Name] = c.Meters.Read()
	}
	return all
}

// A Condition says whether a component is working, waiting, paused or losing, with the cause and since when.
type Condition = health.Condition

// Conditions returns each component's condition, by name. The engine's own is under "".
func (e *Engine) Conditions() map[string]Condition {
	all := map[string]Condition{"": e.keeper.board.Condition("")}
	for _, c := range e.components {
		all[c.Name] = e.keeper.board.Condition(c.Name)
	}
	return all
}

// Tap shows see every frame that a component emits, until remove is called. It runs on the component's
// tasks, so it must be quick and safe for concurrent use, and must not keep the frame.
func (e *Engine) Tap(component string, see func(stream string, frame *tuple.Frame)) (remove func(), err error) {
	return e.graph.Tap(component, see)
}

// Visit runs visit with each of a bolt's executors, on its own goroutine and between two frames, and returns
// once they are all queued. The engine must be running.
func (e *Engine) Visit(component string, visit func(topology.Executor)) {
	e.graph.Visit(component, visit)
}

// Plan returns the topology as it is run. Its bolts are settled once Running is closed.
func (e *Engine) Plan() *plan.Plan { return e.plan }
