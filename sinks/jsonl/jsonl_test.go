package jsonl

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/topologytest"
	"github.com/downspout-go/downspout/tuple"
)

func TestAReaderThatHasStalledDoesNotHoldUpTheEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		unread, w := io.Pipe()
		defer unread.Close()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := NewPrinter(w).Deliver(ctx, batchOf("a", 1)); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
	})
}

func TestCheckRefusesWhatARunWould(t *testing.T) {
	for want, sink := range map[string]*Sink{
		"is a folder":      {Path: t.TempDir()},
		`lists "id" twice`: {Fields: []string{"id", "id"}},
		"no such file":     {Path: filepath.Join(t.TempDir(), "missing", "out.jsonl")},
	} {
		topo := topology.New("test")
		topo.Spout("in", topologytest.Rows([]tuple.Field{{Name: "id", Type: tuple.Int}}))
		topo.Bolt("out", sink).From("in")
		e, err := engine.New(topo, engine.Options{})
		var findings []engine.Finding
		if err == nil {
			findings, err = e.Check(t.Context(), false)
		}
		if got := fmt.Sprint(findings, err); !strings.Contains(got, want) {
			t.Errorf("%q is not in: %s", want, got)
		}
	}
}
