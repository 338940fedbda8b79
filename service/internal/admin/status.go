package admin

import (
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/internal/plan"
)

// A Component is a spout, bolt or sink as the dashboard and the graph show it.
type Component struct {
	Name       string           `json:"name"`
	Role       string           `json:"role"` // spout, bolt or sink
	Type       string           `json:"type"`
	Tasks      int              `json:"tasks"`
	LocalTasks int              `json:"local_tasks"` // those in this process
	Inputs     []Input          `json:"inputs"`
	Streams    []string         `json:"streams"`
	Meters     map[string]int64 `json:"meters"`
	Condition  engine.Condition `json:"condition"`
}

// An Input is an edge of the graph.
type Input struct {
	From     string   `json:"from"`
	Stream   string   `json:"stream"`
	Grouping string   `json:"grouping"`
	Fields   []string `json:"fields"`
}

// Settled returns the components with what a settled plan knows of them.
func Settled(components []Component, plan *plan.Plan) []Component {
	components = slices.Clone(components)
	for i := range components {
		c, node := &components[i], plan.Node(components[i].Name)
		if node == nil { // A reload has changed the components, and the old run has yet to end.
			continue
		}
		c.Tasks, c.Inputs, c.Streams = node.Tasks, nil, slices.Sorted(maps.Keys(node.Outputs))
		for _, input := range node.Inputs {
			c.Inputs = append(c.Inputs, Input{From: input.From, Stream: input.Stream, Grouping: string(input.Grouping.Kind), Fields: input.Grouping.Fields})
		}
	}
	return components
}

type status struct {
	Name       string           `json:"name"`
	Running    bool             `json:"running"`
	StandingBy bool             `json:"standing_by"`
	Run        int              `json:"run"` // changes when the meters start again
	Refused    bool             `json:"config_refused"`
	Workers    int              `json:"workers"` // zero without shared state
	Owned      []int            `json:"owned"`
	Uptime     float64          `json:"uptime_seconds"`
	Components []Component      `json:"components"`
	Meters     map[string]int64 `json:"meters"`
	Condition  engine.Condition `json:"condition"` // the engine's own
	Verdict    verdict          `json:"verdict"`
}

// serveStatus gives the causes of troubles only to a trusted caller, since they quote other servers' errors.
func (s *Server) serveStatus(w http.ResponseWriter, _ *http.Request, trusted bool) {
	p := s.current()
	meters, plan := p.meters(), p.plan()
	now := status{
		Name: p.Name, Running: plan != nil, StandingBy: p.StandingBy, Workers: p.Workers, Owned: slices.Sorted(maps.Keys(p.Engines)),
		Uptime: time.Since(s.started).Seconds(), Components: slices.Clone(p.Components), Meters: meters[""], Run: p.run, Refused: s.refused(),
	}
	if plan != nil {
		now.Components = Settled(p.Components, plan)
	}
	conditions := p.conditions()
	if !trusted {
		for name, condition := range conditions {
			condition.Cause = ""
			conditions[name] = condition
		}
	}
	now.Condition = conditions[""]
	for i, c := range now.Components {
		now.Components[i].Condition = conditions[c.Name]
		now.Components[i].Meters = meters[c.Name]
		if plan != nil {
			now.Components[i].LocalTasks = p.localTasks(plan.Node(c.Name))
		}
	}
	now.Verdict = now.judge(s.reload.Load(), trusted)
	writeJSON(w, now)
}

func (p *Pipeline) localTasks(node *plan.Node) (count int) {
	if node == nil {
		return 0
	}
	if !node.Spread {
		return node.Tasks * len(p.Engines)
	}
	for task := range node.Tasks {
		if p.Engines[task%max(p.Workers, 1)] != nil {
			count++
		}
	}
	return count
}

// meters sums the workers' counts, and takes the largest of their times, limits and latest values.
func (p *Pipeline) meters() map[string]map[string]int64 {
	all := map[string]map[string]int64{}
	for _, e := range p.Engines {
		for component, meters := range e.Meters() {
			if all[component] == nil {
				all[component] = map[string]int64{}
			}
			for name, value := range meters {
				if strings.HasSuffix(name, "seconds") || strings.HasPrefix(name, "last_") || strings.HasPrefix(name, "batch_limit_") {
					all[component][name] = max(all[component][name], value)
				} else {
					all[component][name] += value
				}
			}
		}
	}
	return all
}

func writeJSON(w http.ResponseWriter, value any) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(value) // It fails only if the client has gone.
}
