package service_test

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/downspout-go/downspout/service"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// The spout is a shell program that emits 12 tuples on the default stream, and 2 directly to the last task.
const groupingConfig = `
http: {listen: none}
spouts:
  source:
    type: shell
    command: [sh, source.sh]
    emits: [key, "n:int"]
    streams: [{name: aimed, emits: [key], direct: true}]
    discard: %s
    max_pending: 5
    message_timeout: 1m
bolts:
  census: {type: census, parallelism: 3, input: %s}
`

const groupingSource = `
say() { printf '%s\nend\n' "$1"; }
read -r greeting; read -r end; say '{"pid": 1}'
for n in 1 2 3 4 5 6 7 8 9 10 11 12; do say '{"command": "emit", "tuple": ["same", '$n'], "need_task_ids": false}'; done
case $greeting in *DIRECT*) for n in 1 2; do say '{"command": "emit", "tuple": ["a"], "stream": "aimed", "task": 4}'; done; esac
while read -r command && read -r end; do say '{"command": "sync"}'; done
`

func TestEveryGroupingFromYAML(t *testing.T) {
	for input, want := range map[string]string{
		"source": "12 in all",
		"{from: source, grouping: local-or-shuffle}":           "12 in all",
		"{from: source, grouping: none}":                       "12 in all",
		"{from: source, grouping: shuffle}":                    "[4 4 4]",
		"{from: source, grouping: all}":                        "[12 12 12]",
		"{from: source, grouping: Global}":                     "[12 0 0]",
		"{from: source, fields: [key]}":                        "sorted [0 0 12]",
		"{from: source, grouping: partial_key, fields: [key]}": "sorted [0 6 6]",
		"{from: source.aimed, grouping: direct}":               "[0 0 2] 2",
		"{from: source, grouping: tens, fields: [n]}":          "[9 3 0]",
	} {
		t.Chdir(t.TempDir())
		unread := "aimed"
		if strings.Contains(input, "aimed") {
			unread = "default"
		}
		for name, text := range map[string]string{"downspout.yaml": fmt.Sprintf(groupingConfig, unread, input), "source.sh": groupingSource} {
			if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		s, counts := service.New(), make([]int, 3)
		s.RegisterGrouping("tens", func(int) topology.Chooser {
			return func(t tuple.Tuple, chosen []int) []int { return append(chosen, int(t.Int("n")/10)) }
		})
		s.RegisterBolt("census", func() topology.Bolt {
			return &topology.Basic{New: func(_ context.Context, task *topology.Task) (topology.TupleExecutor, error) {
				return topology.TupleFunc(func(tuple.Tuple, *topology.Emitter) error { counts[task.Index]++; return nil }), nil
			}}
		})
		var errs strings.Builder
		status := s.Execute(t.Context(), []string{"run", "--drain"}, io.Discard, &errs)
		got := fmt.Sprint(counts, counts[0]+counts[1]+counts[2], " in all, sorted ", slices.Sorted(slices.Values(counts)))
		if status != 0 || !strings.Contains(got, want) {
			t.Errorf("%s: status %d and %s, want %s\n%s", input, status, got, want, &errs)
		}
	}
}
