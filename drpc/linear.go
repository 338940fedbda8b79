package drpc

import "github.com/downspout-go/downspout/topology"

// A Stage is one bolt of a linear function.
type Stage struct {
	Name string
	Bolt *Bolt
	// Tasks is 1 unless set.
	Tasks int
	// Grouping divides the tuples of the stage before. It is ByRequest() unless set.
	Grouping topology.Grouping
}

// Linear adds a function to t: a [Spout], the stages in a chain, and a [Return]. The first stage reads
// [ArgsField], and the last emits one tuple of one field for each call. The components are named function,
// function-stage and function-return. Set the spout's limits before the topology is run.
func Linear(t *topology.Topology, function string, stages ...Stage) *Spout {
	spout, previous := new(Spout), function
	t.Spout(function, spout)
	for _, stage := range stages {
		if stage.Grouping.Kind == "" {
			stage.Grouping = ByRequest()
		}
		name := function + "-" + stage.Name
		t.Bolt(name, stage.Bolt).Parallelism(stage.Tasks).Grouped(previous, stage.Grouping).From(previous + "." + Done)
		previous = name
	}
	t.Bolt(function+"-return", new(Return)).From(previous).From(previous + "." + Done)
	return spout
}
