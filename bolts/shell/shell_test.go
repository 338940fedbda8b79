package shell_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/downspout-go/downspout/bolts/shell"
	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/internal/dev/devserver"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/topologytest"
	"github.com/downspout-go/downspout/tuple"
)

func pystorm(t testing.TB, class string, emits ...string) *shell.Bolt {
	python, err := devserver.Pystorm(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return &shell.Bolt{Program: shell.Program{
		Command: []string{python, "bolts.py", class}, Dir: "testdata", Emits: emits, Conf: []string{"marks=" + t.TempDir()},
	}}
}

func chain(spout topology.Spout, bolt *shell.Bolt, tick time.Duration) (*topology.Topology, *topologytest.Collector) {
	topo, sink := topology.New("test"), new(topologytest.Collector)
	topo.Spout("in", spout)
	topo.Bolt("python", bolt).From("in").TickEvery(tick)
	topo.Bolt("out", sink).From("python")
	return topo, sink
}

func numbers(n int) (texts []string) {
	for i := range n {
		texts = append(texts, strconv.Itoa(i))
	}
	return texts
}

func expectTexts(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("got %.200q, want %.200q", got, want)
	}
}

func expectContains(t *testing.T, got string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(got, want) {
			t.Errorf("%q lacks %q", got, want)
		}
	}
}

func TestMoreTuplesThanMayBePendingPassInOrder(t *testing.T) {
	bolt := pystorm(t, "Split", "word")
	bolt.MaxPending = 700
	topo, sink := chain(topologytest.Messages(numbers(5000)...), bolt, 0)
	topologytest.Run(t, topo)
	expectTexts(t, sink.Strings("word"), numbers(5000)...)
}

func TestValuesKeepTheirTypes(t *testing.T) {
	fields := []string{"s", "i:int", "f:float", "b:bool", "at:time", "ip:ip", "l:[]string", "j:json"}
	topo, sink := chain(topologytest.Rows(topology.FieldsOf(fields...),
		[]any{"é\nend\n😀", 1<<62 + 1, 0.25, true, "2026-01-02T03:04:05.123456789Z", "::1", []string{"a"}, `{"k": [1]}`},
		make([]any, len(fields))), pystorm(t, "Echo", fields...), 0)
	topologytest.Run(t, topo)
	expectTexts(t, sink.JSON(),
		`{"s":"é\nend\n😀","i":4611686018427387905,"f":0.25,"b":true,"at":"2026-01-02T03:04:05.123456789Z","ip":"::1","l":["a"],"j":{"k": [1]}}`,
		`{"s":null,"i":null,"f":null,"b":null,"at":null,"ip":null,"l":null,"j":null}`)
}

func TestContextStreamsAndTaskIDs(t *testing.T) {
	bolt := pystorm(t, "Context", "value:json")
	bolt.Fields, bolt.Conf = []string{"_offset", "_raw"}, []string{"answer=42"}
	bolt.Streams = []shell.Stream{{Name: "aimed", Emits: []string{"value:json"}, Direct: true}, {Name: "ids", Emits: []string{"value:json"}}}
	topo, sink := chain(topologytest.Messages("x"), bolt, 0)
	aimed, ids := new(topologytest.Collector), new(topologytest.Collector)
	topo.Bolt("aimed", aimed).Parallelism(2).Grouped("python.aimed", topology.Direct())
	topo.Bolt("ids", ids).From("python.ids")
	run := topologytest.Run(t, topo)
	expectTexts(t, sink.Strings("value"), `{"conf": 42, "from": ["in", "default", 1]}`)
	expectTexts(t, ids.Strings("value"), "[3]")
	expectContains(t, strings.Join(aimed.Strings("value"), ""), `"taskid": 2`, `"componentid": "python"`, `"5": "aimed"`,
		`"source->stream->fields": {"in": {"default": ["offset", "raw"]}}`, `"aimed": {"aimed": {"type": "DIRECT"}}`)
	expectContains(t, run.Logs(), `level=WARN msg="the program logs" component=python text="hello from Python"`)
}

func TestAfterARestartEachTupleCountsOnce(t *testing.T) {
	for _, trouble := range []string{"die-once", "raise-once", "hang-once"} {
		t.Run(trouble, func(t *testing.T) {
			t.Parallel()
			bolt := pystorm(t, "Split", "word")
			bolt.Timeout = 5 * time.Second
			topo, sink := chain(topologytest.Messages("a", "b "+trouble+" c", "d"), bolt, 0)
			run := topologytest.Run(t, topo)
			expectTexts(t, sink.Strings("word"), "a", "b", trouble, "c", "d")
			if restarts, letters := run.Meter("python", "restarts_total"), run.DeadLetters(); restarts == 0 || len(letters) > 0 {
				t.Errorf("%d restarts, and dead letters %v", restarts, letters)
			}
		})
	}
}

func TestABadTupleAloneBecomesADeadLetter(t *testing.T) {
	for _, c := range []struct {
		word, conf, reason string
		tracked            bool
	}{
		{"die", "exit=true", "tried 3 times: the program ended (exit status 7)", false},
		{"raise", "exit=true", "ValueError: no good", true},
		{"raise", "exit=false", "failed the tuple: ValueError: no good", false},
		{"garble", "exit=true", "standard error", false},
		{"refuse", "exit=true", "no reason was given", false},
		{"misfit", "exit=true", "1 fields, but 2 values", true},
	} {
		t.Run(c.word+" "+c.conf, func(t *testing.T) {
			t.Parallel()
			bolt, spout := pystorm(t, "Split", "word"), topologytest.Messages("a", c.word, "b", "c")
			bolt.Conf, spout.Tracked = append(bolt.Conf, c.conf), c.tracked
			topo, sink := chain(spout, bolt, 0)
			letters := topologytest.Run(t, topo).DeadLetters()
			expectTexts(t, sink.Strings("word"), "a", "b", "c")
			if len(letters) != 1 || letters[0].Raw != c.word || len(spout.Failed()) > 0 {
				t.Fatalf("dead letters %v, failed %v", letters, spout.Failed())
			}
			expectContains(t, letters[0].Reason, c.reason)
		})
	}
}

func TestAcksAndFailsReachTheSpoutThroughAnchors(t *testing.T) {
	spout := topologytest.Messages("a", "b refuse", "c not-a-number", "d")
	spout.Tracked = true
	topo, sink := chain(spout, pystorm(t, "Split", "word"), 0)
	topo.Bolt("picky", topology.Each(func(t tuple.Tuple, _ *topology.Emitter) error {
		if t.String("word") == "not-a-number" {
			return topology.ErrFail
		}
		return nil
	})).From("python")
	topologytest.Run(t, topo)
	expectTexts(t, sink.Strings("word"), "a", "c", "not-a-number", "d")
	expectContains(t, fmt.Sprint(spout.Acked(), spout.Failed()), "[0 3] [1 2]")
}

func TestProgramsThatBatch(t *testing.T) {
	for class, tick := range map[string]time.Duration{"Ticked": 20 * time.Millisecond, "Threaded": 0} {
		t.Run(class, func(t *testing.T) {
			spout, bolt := topologytest.NewFeeder(topology.FieldsOf("n:int")...), pystorm(t, class, "size:int")
			spout.Tracked, bolt.MaxPending = true, 100
			topo, sink := chain(spout, bolt, tick)
			topologytest.Start(t, topo, engine.Options{})
			for n := range 250 {
				spout.Feed(n)
			}
			for total := int64(0); total != 250 || len(spout.Acked()) != 250; time.Sleep(5 * time.Millisecond) {
				total = 0
				for _, batch := range sink.Tuples() {
					if total += batch.Int("size"); batch.Int("size") > 100 || total > 250 {
						t.Fatalf("batches of %v", sink.Strings("size"))
					}
				}
			}
		})
	}
}

func TestUnackedTuplesComeAgainAfterACrash(t *testing.T) {
	spout, options := topologytest.NewFeeder(topology.FieldsOf("n:int")...), engine.Options{State: t.TempDir()}
	spout.Feed(1)
	spout.Feed(2)
	topo, _ := chain(spout, pystorm(t, "Hoard", "n:int"), 0)
	run := topologytest.Start(t, topo, options)
	for run.Meter("", "checkpoints_total") == 0 {
		time.Sleep(5 * time.Millisecond)
	}
	run.Kill()
	spout.End()
	topo, sink := chain(spout, pystorm(t, "Echo", "n:int"), 0)
	run = topologytest.Start(t, topo, options)
	if err := run.Wait(); err != nil || run.Meter("in", "rows_out_total") != 0 {
		t.Fatalf("%v, with %d rows read again", err, run.Meter("in", "rows_out_total"))
	}
	expectTexts(t, sink.Strings("n"), "1", "2")
}

func TestMistakesAreNamed(t *testing.T) {
	for want, spoil := range map[string]func(*shell.Bolt){
		"No module named 'no_such_module'": func(b *shell.Bolt) { b.Command[2] = "Broken" },
		"command: no program has this":     func(b *shell.Bolt) { b.Command = []string{"python3 bolts.py"} },
		"executable file not found":        func(b *shell.Bolt) { b.Command = []string{"no-such-program"} },
		"dir: there is no directory":       func(b *shell.Bolt) { b.Dir = "nowhere" },
		`emits: field "n": unknown type`:   func(b *shell.Bolt) { b.Emits = []string{"n:integer"} },
		`fields: there is no field "raw"`:  func(b *shell.Bolt) { b.Fields = []string{"raw"} },
		"conf: write each entry":           func(b *shell.Bolt) { b.Conf = []string{"key"} },
		"max_pending: the program has neither": func(b *shell.Bolt) {
			b.Command[2], b.MaxPending, b.Timeout = "Hoard", 1, 5*time.Second
		},
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			bolt := pystorm(t, "Echo", "raw")
			spoil(bolt)
			topo, _ := chain(topologytest.Messages("a", "b"), bolt, 0)
			expectContains(t, fmt.Sprint(topologytest.Start(t, topo, engine.Options{}).Wait()), want)
		})
	}
}

func BenchmarkPystormEcho(b *testing.B) {
	topo, _ := chain(topologytest.Messages(numbers(b.N)...), pystorm(b, "Echo", "raw"), 0)
	b.ResetTimer()
	topologytest.Run(b, topo)
}
