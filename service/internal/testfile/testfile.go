// Package testfile reads the files of `downspout test`, and compares what they expect with what came.
package testfile

import (
	"cmp"
	"fmt"
	"iter"
	"os"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/downspout-go/downspout/internal/suggest"
	"github.com/downspout-go/downspout/service/internal/config"
	"github.com/downspout-go/downspout/service/internal/standin"
	"github.com/downspout-go/downspout/tuple"
)

// A File is the tests of one config.
type File struct {
	Path   string
	Config string // as written, so relative to the file
	Sets   []string
	Tests  []Test
}

// A Test is one run of the config.
type Test struct {
	Name        string
	Line        int
	Inputs      []Input
	Outputs     []Output
	DeadLetters []Expected
	// Absent are fields that no row of Outputs may have.
	Absent []string
}

// An Input is what one spout emits. Spout is empty if the test does not name it.
type Input struct {
	Spout    string
	Line     int
	Messages []standin.Message
	Lines    []int // of each message
	Steps    []standin.Step
}

// An Output is all the rows that a sink must get, or a bolt emit. From is empty if the test does not name it.
type Output struct {
	From string
	Line int
	Rows []Expected
}

// Errorf returns a mistake on a line of the file.
func (f *File) Errorf(line int, format string, args ...any) error {
	return &config.Error{File: f.Path, Line: line, Err: fmt.Errorf(format, args...)}
}

// Read reads a file.
func Read(path string) (*File, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	root, err := config.ParseYAML(path, text)
	if err != nil {
		return nil, err
	}
	r := &reader{File: &File{Path: path}}
	if root != nil {
		r.file(root)
	}
	if len(r.Tests) == 0 {
		r.fail(&yaml.Node{Line: 1}, "has no tests; write tests: [{name, input, rows}]")
	}
	return r.File, r.err
}

// A reader keeps its first mistake, and reads on harmlessly.
type reader struct {
	*File
	err error
}

func (r *reader) fail(at *yaml.Node, format string, args ...any) {
	if r.err == nil {
		r.err = r.Errorf(at.Line, format, args...)
	}
}

func (r *reader) file(root *yaml.Node) {
	for key, value := range r.members(root, "config", "set", "tests") {
		switch key.Value {
		case "config":
			r.Config = r.text(value)
		case "set":
			r.Sets = r.texts(value)
		case "tests":
			for _, item := range items(value) {
				r.Tests = append(r.Tests, r.test(item))
			}
		}
	}
}

func (r *reader) test(node *yaml.Node) Test {
	t, expects := Test{Name: fmt.Sprintf("test %d", len(r.Tests)+1), Line: node.Line}, false
	for key, value := range r.members(node, "name", "input", "rows", "dead_letters", "absent") {
		switch key.Value {
		case "name":
			t.Name = r.text(value)
		case "input":
			for name, messages := range r.byComponent(key, value) {
				t.Inputs = append(t.Inputs, r.input(name, messages))
			}
		case "rows":
			for name, rows := range r.byComponent(key, value) {
				t.Outputs, expects = append(t.Outputs, Output{From: name.Value, Line: name.Line, Rows: r.expected(rows)}), true
			}
		case "dead_letters":
			t.DeadLetters, expects = r.expected(value, letterKeys...), true
		case "absent":
			t.Absent = r.texts(value)
		}
	}
	switch {
	case len(t.Inputs) == 0:
		r.fail(node, "the test has no input; list the lines to send")
	case !expects || len(t.Absent) > 0 && len(t.Outputs) == 0:
		r.fail(node, "the test has no rows; list those that it should give, or write rows: []")
	}
	return t
}

func (r *reader) input(name, messages *yaml.Node) Input {
	in := Input{Spout: name.Value, Line: name.Line}
	if messages.Kind == yaml.ScalarNode {
		if messages.Style&yaml.FoldedStyle != 0 {
			r.fail(messages, "> joins the lines into one; write | to keep them apart")
		}
		for i, line := range strings.Split(messages.Value, "\n") {
			if strings.TrimSpace(line) != "" {
				in.Messages, in.Lines = append(in.Messages, standin.Message{tuple.RawField: line}), append(in.Lines, messages.Line+1+i)
			}
		}
		return in
	}
	for _, item := range items(messages) {
		if item.Kind == yaml.MappingNode && len(item.Content) > 0 && strings.EqualFold(item.Content[0].Value, advanceKey) {
			in.Steps = append(in.Steps, r.step(item, in))
			continue
		}
		message := standin.Message{}
		if item.Kind == yaml.MappingNode {
			for key, value := range r.members(item) {
				message[key.Value] = r.text(value)
			}
		} else {
			message[tuple.RawField] = r.text(item)
		}
		in.Messages, in.Lines = append(in.Messages, message), append(in.Lines, item.Line)
	}
	return in
}

// advanceKey makes an item of the input a step in time.
const advanceKey = "advance_to"

func (r *reader) step(item *yaml.Node, before Input) standin.Step {
	step := standin.Step{After: len(before.Messages)}
	for _, value := range r.members(item, advanceKey) {
		text := strings.Replace(strings.ToUpper(r.text(value)), " ", "T", 1)
		for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05Z0700"} {
			if at, err := time.Parse(layout, text); err == nil {
				step.To = at
			}
		}
		if step.To.Unix() <= 0 || step.To.Year() > 2200 {
			r.fail(value, "%s takes a time with its zone, such as 2026-03-10T08:05:00Z", advanceKey)
		}
	}
	if last := len(before.Steps) - 1; last >= 0 && !step.To.After(before.Steps[last].To) {
		r.fail(item, "time only goes forward; give a later one than the step before")
	}
	return step
}

func (r *reader) expected(list *yaml.Node, known ...string) (rows []Expected) {
	for _, item := range items(list) {
		row := Expected{Line: item.Line}
		for key, value := range r.members(item, known...) {
			// Decoding refuses an alias that contains itself or multiplies, which comparing would not.
			if err := value.Decode(new(any)); err != nil {
				r.fail(value, "%w", err)
			}
			row.fields = append(row.fields, field{key.Value, value})
		}
		rows = append(rows, row)
	}
	return rows
}

// byComponent yields lists by the name of their component. A bare list has an empty name.
func (r *reader) byComponent(key, node *yaml.Node) iter.Seq2[*yaml.Node, *yaml.Node] {
	if node.Kind == yaml.MappingNode {
		return r.members(node)
	}
	return func(yield func(name, list *yaml.Node) bool) { yield(&yaml.Node{Line: key.Line}, node) }
}

// members yields a mapping's keys and values. If any keys are known, others are mistakes.
func (r *reader) members(node *yaml.Node, known ...string) iter.Seq2[*yaml.Node, *yaml.Node] {
	return func(yield func(key, value *yaml.Node) bool) {
		if node.Kind != yaml.MappingNode {
			r.fail(node, "expected keys and values here, as in {%s: ...}", append(known, "status")[0])
			return
		}
		lines := map[string]int{}
		for i := 0; i < len(node.Content); i += 2 {
			key := *node.Content[i]
			if known != nil {
				key.Value = strings.ToLower(key.Value)
			}
			if known != nil && !slices.Contains(known, key.Value) {
				r.fail(&key, "unknown key %q; %s", key.Value, suggest.Hint(key.Value, known))
			} else if earlier := lines[key.Value]; earlier > 0 {
				r.fail(&key, "%s is already given on line %d; keep one", key.Value, earlier)
			}
			lines[key.Value] = key.Line
			if !yield(&key, resolved(node.Content[i+1])) {
				return
			}
		}
	}
}

func (r *reader) text(node *yaml.Node) string {
	if node.Kind != yaml.ScalarNode {
		r.fail(node, "expected one value here; put it in single quotes if it starts with [ or {")
	}
	return node.Value
}

func (r *reader) texts(node *yaml.Node) (texts []string) {
	for _, item := range items(node) {
		texts = append(texts, r.text(item))
	}
	return texts
}

// items returns a list's items. One item may be written without its dash.
func items(node *yaml.Node) (list []*yaml.Node) {
	if node.Kind != yaml.SequenceNode && node.Tag != "!!null" {
		return []*yaml.Node{node}
	}
	for _, item := range node.Content {
		list = append(list, resolved(item))
	}
	return list
}

func resolved(node *yaml.Node) *yaml.Node { return cmp.Or(node.Alias, node) }
