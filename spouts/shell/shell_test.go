package shell_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/internal/dev/devserver"
	"github.com/downspout-go/downspout/spouts/shell"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/topologytest"
	"github.com/downspout-go/downspout/tuple"
)

type trial struct {
	conf       []string
	maxPending int
	failOnce   int64 // a number above zero that the bolt fails the first time
	dryRun     bool
}

type outcome struct {
	*topologytest.Running
	err     error
	numbers []int64
	notes   string // sorted
}

func (tr trial) drain(t *testing.T) (o outcome) {
	python, err := devserver.Pystorm(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	notes, topo := filepath.Join(t.TempDir(), "notes"), topology.New("test")
	topo.Spout("python", &shell.Spout{Program: shell.Program{
		Command: []string{python, "testdata/spouts.py"}, Emits: []string{"n:int"}, Timeout: 5 * time.Second, Conf: append([]string{"notes=" + notes}, tr.conf...),
	}}).MaxPending(tr.maxPending)
	topo.Bolt("out", topology.Each(func(t tuple.Tuple, _ *topology.Emitter) error {
		if tr.failOnce > 0 && t.Int("n") == tr.failOnce {
			tr.failOnce = 0
			return topology.ErrFail
		}
		o.numbers = append(o.numbers, t.Int("n"))
		return nil
	})).From("python")
	o.Running = topologytest.Start(t, topo, engine.Options{Drain: true, DryRun: tr.dryRun})
	o.err = o.Wait()
	text, _ := os.ReadFile(notes)
	slices.Sort(o.numbers)
	o.notes = strings.Join(slices.Sorted(strings.SplitSeq(strings.TrimSpace(string(text)), "\n")), ", ")
	return o
}

func (o outcome) expect(t *testing.T, numbers, notes string) {
	t.Helper()
	if o.err != nil || fmt.Sprint(o.numbers) != numbers || !strings.HasSuffix(o.notes, notes) {
		t.Errorf("got %v, %v and %q; want %s and %q", o.err, o.numbers, o.notes, numbers, notes)
	}
}

func TestIDsComeBackAsTheyWereAndAFailIsReplayed(t *testing.T) {
	trial{conf: []string{"count=3"}, failOnce: 1}.drain(t).expect(t, "[0 1 2]", "ack '0', ack '2', ack 1, activate, deactivate, fail 1")
}

func TestADryRunAcksNothing(t *testing.T) {
	o := trial{conf: []string{"count=3"}, dryRun: true}.drain(t)
	if o.expect(t, "[0 1 2]", "activate, deactivate"); strings.Contains(o.notes, "ack") {
		t.Error(o.notes)
	}
}

func TestMaxPending(t *testing.T) {
	o := trial{conf: []string{"count=500", "limit=3"}, maxPending: 3}.drain(t)
	if o.err != nil || len(o.numbers) != 500 || strings.Count(o.notes, "ack ") != 500 || strings.Contains(o.notes, "too many") {
		t.Errorf("got %v, %d numbers and %q", o.err, len(o.numbers), o.notes)
	}
}

func TestAProgramThatDiesOrHangsIsRestarted(t *testing.T) {
	for _, trouble := range []string{"die", "hang"} {
		t.Run(trouble, func(t *testing.T) {
			t.Parallel()
			o := trial{conf: []string{"count=3", "trouble=" + trouble}}.drain(t)
			if o.expect(t, "[0 0 1 1 2]", "activate, activate, deactivate"); strings.Contains(o.Logs(), "unknown tuple") {
				t.Error("the new program was told of the old one's tuples")
			}
		})
	}
}

func TestATupleThatDoesNotFitBecomesADeadLetter(t *testing.T) {
	o := trial{conf: []string{"count=3", "trouble=misfit"}}.drain(t)
	o.expect(t, "[0 2]", "ack '0', ack '2', ack 1, activate, deactivate")
	if letters := o.DeadLetters(); len(letters) != 1 || letters[0].Raw != `["many"]` || !strings.Contains(letters[0].Reason, `field "n"`) {
		t.Errorf("dead letters %v", letters)
	}
}

func TestAProgramThatCannotStartEndsTheRun(t *testing.T) {
	if o := (trial{conf: []string{"notes=/no/such/dir"}}).drain(t); !strings.Contains(fmt.Sprint(o.err), "FileNotFoundError") {
		t.Errorf("got %v", o.err)
	}
}
