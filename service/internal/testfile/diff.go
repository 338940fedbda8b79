package testfile

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/internal/suggest"
	"github.com/downspout-go/downspout/tuple"
)

var letterKeys = []string{"reason", "component", "raw"}

// DiffRows returns the lines that say how frame differs from what a test expects of an output.
func (f *File) DiffRows(t Test, output Output, frame *tuple.Frame) []string {
	var rows []row
	for i := range frame.Len() {
		rows = append(rows, newRow(frame.Tuple(i).AppendJSON(nil)))
	}
	lines := f.diff(output.Line, output.From+": ", "row", output.Rows, rows)
	for _, name := range t.Absent {
		if i := slices.IndexFunc(rows, func(r row) bool { _, has := r.values[name]; return has }); i >= 0 {
			lines = append(lines, fmt.Sprintf("%s:%d: %s: %s should be absent", f.Path, t.Line, output.From, name),
				"  + "+name+": "+spell(rows[i].values[name]))
		}
	}
	return lines
}

// DiffLetters is DiffRows for the dead letters.
func (f *File) DiffLetters(t Test, letters []engine.DeadLetter) []string {
	var rows []row
	for _, l := range letters {
		rows = append(rows, row{
			text:   fmt.Sprintf("{component: %s, reason: %s, raw: %s}", l.Component, spell(l.Reason), spell(l.Raw)),
			values: map[string]any{"component": l.Component, "reason": phrase(l.Reason), "raw": l.Raw},
		})
	}
	return f.diff(t.Line, "", "dead letter", t.DeadLetters, rows)
}

// diff shows each unmet expectation against the nearest row that is left over, and then the other rows.
func (f *File) diff(line int, prefix, noun string, expected []Expected, rows []row) (lines []string) {
	const mostShown = 10
	owners := pair(expected, rows)
	var spare []row
	for i, owner := range owners {
		if owner < 0 {
			spare = append(spare, rows[i])
		}
	}
	heading := func(line int, text string) {
		lines = append(lines, fmt.Sprintf("%s:%d: %s%s", f.Path, line, prefix, text))
	}
	for i, e := range expected {
		switch {
		case slices.Contains(owners, i):
		case len(spare) == 0:
			heading(e.Line, "this "+noun+" is missing")
			lines = append(lines, "  - "+e.String())
		default:
			nearest := 0
			for j := range spare {
				if len(e.misses(spare[j])) < len(e.misses(spare[nearest])) {
					nearest = j
				}
			}
			heading(e.Line, "this "+noun+" differs")
			lines = append(lines, e.against(spare[nearest])...)
			spare = slices.Delete(spare, nearest, nearest+1)
		}
	}
	if len(spare) == 1 {
		heading(line, "1 "+noun+" was not expected")
	} else if len(spare) > 1 {
		heading(line, fmt.Sprintf("%d %ss were not expected", len(spare), noun))
	}
	for _, r := range spare[:min(len(spare), mostShown)] {
		lines = append(lines, "  + "+r.text)
	}
	return lines
}

func (e Expected) against(r row) (lines []string) {
	for _, f := range e.misses(r) {
		got, has := r.values[f.name]
		actual := f.name + ": " + spell(got)
		if !has {
			actual = fmt.Sprintf("(there is no field %s; %s)", f.name, suggest.Hint(f.name, slices.Sorted(maps.Keys(r.values))))
		}
		lines = append(lines, "  - "+f.name+": "+spellNode(f.value), "  + "+actual)
	}
	return lines
}

func (e Expected) String() string {
	var members []string
	for _, f := range e.fields {
		members = append(members, f.name+": "+spellNode(f.value))
	}
	return "{" + strings.Join(members, ", ") + "}"
}

func spell(value any) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // It came from JSON.
	return strings.TrimSpace(text.String())
}

func spellNode(node *yaml.Node) string {
	bare := yaml.Node{Kind: node.Kind, Style: node.Style | yaml.FlowStyle, Value: node.Value, Content: node.Content}
	text, _ := yaml.Marshal(&bare) // It came from YAML.
	return strings.TrimSpace(string(text))
}
