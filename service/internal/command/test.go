package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/downspout-go/downspout/bolts/lookup"
	"github.com/downspout-go/downspout/internal/suggest"
	"github.com/downspout-go/downspout/service/internal/pipeline"
	"github.com/downspout-go/downspout/service/internal/standin"
	"github.com/downspout-go/downspout/service/internal/testfile"
	"github.com/downspout-go/downspout/topology"
)

// testTimeout ends a test in which a bolt waits for something.
const testTimeout = time.Minute

func testCommand(registry *pipeline.Registry) *cobra.Command {
	var source pipeline.Source
	cmd := &cobra.Command{
		Use:   "test FILE...",
		Short: "Run example inputs through a config, with no servers, and compare the rows",
		Long: "Run the tests in each file through a config's bolts, and compare the rows and dead letters with those\n" +
			"that it expects. No spout or sink is opened. The config is the one that the file names, unless -c is given.",
		Example: "  downspout test configs/tests/traffic-per-minute.yaml",
		RunE: func(cmd *cobra.Command, paths []string) error {
			if len(paths) == 0 {
				return errors.New("name the files of tests to run; docs/testing.md shows how to write one")
			}
			var files []*testfile.File
			for _, path := range paths {
				file, err := testfile.Read(path)
				if err != nil {
					return err
				}
				files = append(files, file)
			}
			return testAll(registry, cmd, files, source)
		},
	}
	addConfigFlags(cmd, &source)
	return cmd
}

func testAll(registry *pipeline.Registry, cmd *cobra.Command, files []*testfile.File, given pipeline.Source) error {
	out, passed, failed := cmd.OutOrStdout(), 0, 0
	for _, file := range files {
		source := pipeline.Source{File: given.File, Sets: slices.Concat(file.Sets, given.Sets)}
		if file.Config != "" && !cmd.Flags().Changed("config") {
			if source.File = file.Config; !filepath.IsAbs(file.Config) {
				source.File = filepath.Join(filepath.Dir(file.Path), file.Config)
			}
		}
		for _, test := range file.Tests {
			p, err := registry.Load(source) // Each test gets components of its own.
			if err != nil {
				return err
			}
			diff, err := (&testRun{pipeline: p, file: file, Test: test}).run(cmd.Context(), cmd.ErrOrStderr())
			switch {
			case err != nil:
				return err
			case len(diff) == 0:
				passed++
				fmt.Fprintf(out, "ok    %s\n", test.Name)
			default:
				failed++
				fmt.Fprintf(out, "FAIL  %s\n      %s\n", test.Name, strings.Join(diff, "\n      "))
			}
		}
	}
	if failed > 0 {
		fmt.Fprintf(out, "%d failed, %d passed (- is expected, + is what came)\n", failed, passed)
		return errReported
	}
	fmt.Fprintf(out, "%d passed\n", passed)
	return nil
}

// A testRun is one test on a pipeline whose spouts and sinks are stood in for.
type testRun struct {
	testfile.Test
	pipeline  *pipeline.Pipeline
	file      *testfile.File
	feeders   map[string]*standin.Feeder
	recorders map[string]*standin.Recorder
}

func (r *testRun) run(ctx context.Context, stderr io.Writer) (diff []string, err error) {
	t, err := r.wire()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, testTimeout, r.file.Errorf(r.Line, "the test did not end within %s", testTimeout))
	defer cancel()
	script := &standin.Script{Feeders: slices.Collect(maps.Values(r.feeders))}
	letters, err := script.Run(ctx, t, warnings(stderr))
	if err != nil {
		return nil, r.locate(err)
	}
	for _, output := range r.Outputs {
		diff = append(diff, r.file.DiffRows(r.Test, output, r.recorders[output.From].Rows)...)
	}
	return append(diff, r.file.DiffLetters(r.Test, letters)...), nil
}

func (r *testRun) wire() (*topology.Topology, error) {
	p := r.pipeline
	nodes, err := p.Plan()
	if err != nil {
		return nil, err
	}
	spouts, sinks := p.Config.Keys("spouts"), p.Config.Keys("sinks")
	r.feeders, r.recorders = map[string]*standin.Feeder{}, map[string]*standin.Recorder{}
	for _, n := range nodes {
		switch b, isLookup := n.Bolt.(*lookup.Bolt); {
		case slices.Contains(spouts, n.Name):
			r.feeders[n.Name] = &standin.Feeder{For: n.Spout}
			n.Spout = r.feeders[n.Name]
		case slices.Contains(sinks, n.Name):
			r.recorders[n.Name] = &standin.Recorder{For: n.Bolt}
			n.Bolt = r.recorders[n.Name]
		case isLookup && b.CSV == nil && (b.Redis != nil || b.ClickHouse != nil):
			server := "clickhouse"
			if b.Redis != nil {
				server = "redis"
			}
			return nil, r.file.Errorf(r.Line, "%[1]s looks up in a server, and a test has none; give it a file with "+
				"set: [%[1]s.%[2]s=false, %[1]s.csv.path=FILE]", p.Paths[n.Name], server)
		}
	}
	for i, input := range r.Inputs {
		if r.Inputs[i].Spout, err = r.choose(input.Line, "input", input.Spout, spouts, spouts); err != nil {
			return nil, err
		}
		r.feeders[r.Inputs[i].Spout].Messages = input.Messages
		r.feeders[r.Inputs[i].Spout].Steps = input.Steps
	}
	t := p.Rewire(nodes, 1) // One task each keeps the rows in order.
	for i, output := range r.Outputs {
		name, stream, _ := strings.Cut(output.From, ".")
		if name, err = r.choose(output.Line, "rows", name, sinks, slices.Concat(sinks, p.Config.Keys("bolts"))); err != nil {
			return nil, err
		}
		from := strings.TrimSuffix(name+"."+stream, ".")
		r.Outputs[i].From = from
		if r.recorders[from] == nil {
			r.recorders[from] = &standin.Recorder{Demand: topology.Demand{Rest: true}}
			t.Bolt(recorderName(i), r.recorders[from]).From(from)
		}
	}
	return t, nil
}

func recorderName(output int) string { return "expected-rows-" + strconv.Itoa(output) }

// choose returns the component that a test names among known, or else the only one of usual.
func (r *testRun) choose(line int, key, name string, usual, known []string) (string, error) {
	switch name = strings.ToLower(name); {
	case name == "" && len(usual) == 1:
		return usual[0], nil
	case name == "":
		return "", r.file.Errorf(line, "say whose these are, as in %s: {%s: [...]}; %s", key, known[0], suggest.Hint("", known))
	case !slices.Contains(known, name):
		return "", r.file.Errorf(line, "%s is a list, or lists by component, and %q is none that it may name; %s", key, name, suggest.Hint(name, known))
	}
	return name, nil
}

// locate places an error from the run in the test file or in the config.
func (r *testRun) locate(err error) error {
	fault, isFault := errors.AsType[*topology.Error](err)
	if !isFault {
		return err
	}
	for _, input := range r.Inputs {
		if bad, ok := errors.AsType[*standin.MessageError](err); ok && fault.Component == input.Spout {
			return r.file.Errorf(input.Lines[bad.Index], "%w; a line that starts with { or has \": \" in it needs single quotes", bad)
		}
	}
	for i, output := range r.Outputs {
		if fault.Component == recorderName(i) {
			return r.file.Errorf(output.Line, "%w", cmp.Or(errors.Unwrap(fault.Err), fault.Err))
		}
	}
	return r.pipeline.Locate(err)
}
