package multilang

import (
	"slices"
	"strings"

	"github.com/downspout-go/downspout/topology"
)

// A table has a value for each pair of names.
type table[V any] map[string]map[string]V

func (t table[V]) set(outer, inner string, value V) {
	if t[outer] == nil {
		t[outer] = map[string]V{}
	}
	t[outer][inner] = value
}

type grouping struct {
	Type   string   `json:"type"`
	Fields []string `json:"fields,omitempty"`
}

func describe(g topology.Grouping) grouping {
	if g.Kind == topology.KindGlobal { // Storm's is a fields grouping on no fields.
		return grouping{Type: "FIELDS"}
	}
	return grouping{strings.ToUpper(string(g.Kind)), g.Fields}
}

// handshake is the first message. Inputs has the names of the fields that are sent of each of the task's inputs.
func (p *Program) handshake(task *topology.Task, inputs [][]string, pidDir string) map[string]any {
	components, streams, outputs := map[int]string{}, []string{}, map[string][]string{}
	targets, sources, sourceFields := table[grouping]{}, table[grouping]{}, table[[]string]{}
	for component, ids := range task.TaskIDs {
		for _, id := range ids {
			components[id] = component
		}
	}
	declared, _ := p.streams()
	for stream, fields := range declared.All() {
		streams = append(streams, stream)
		for _, field := range fields {
			outputs[stream] = append(outputs[stream], field.Name)
		}
		for _, subscriber := range task.Subscribers[stream] {
			targets.set(stream, subscriber.Component, describe(subscriber.Grouping))
		}
	}
	for i, input := range task.Inputs {
		sources.set(input.From, input.Stream, describe(input.Grouping))
		sourceFields.set(input.From, input.Stream, identifiers(inputs[i]))
	}
	return map[string]any{"conf": p.conf(task), "pidDir": pidDir, "context": map[string]any{
		"taskid": task.TaskIDs[task.Component][task.Index], "componentid": task.Component, "task->component": components,
		"streams": streams, "stream->outputfields": outputs, "stream->target->grouping": targets,
		"source->stream->grouping": sources, "source->stream->fields": sourceFields,
	}}
}

// identifiers turns _raw into raw: pystorm makes a namedtuple of the names, which refuses a leading underscore.
func identifiers(names []string) []string {
	plain := make([]string, len(names))
	for i, name := range names {
		if plain[i] = strings.TrimLeft(name, "_"); plain[i] != name && slices.Contains(names, plain[i]) {
			plain[i] = "source" + name
		}
	}
	return plain
}
