package admin_test

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"strings"
	"testing"

	"github.com/downspout-go/downspout/batching"
	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/internal/dev/devserver"
	"github.com/downspout-go/downspout/internal/dev/servertest"
	"github.com/downspout-go/downspout/internal/health"
	"github.com/downspout-go/downspout/service/internal/admin"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/topologytest"
	"github.com/downspout-go/downspout/tuple"
)

// running returns a pipeline of a spout that never ends and a sink.
func running(t *testing.T, sink topology.Bolt) admin.Pipeline {
	feeder := topologytest.NewFeeder(topology.FieldsOf("text")...)
	feeder.Feed("hello")
	topo := topology.New("test")
	topo.Spout("in", feeder)
	topo.Bolt("out", sink).From("in")
	e := topologytest.Start(t, topo, engine.Options{}).Engine()
	<-e.Running()
	return admin.Pipeline{Components: []admin.Component{{Name: "in"}, {Name: "out"}}, Engines: map[int]*engine.Engine{0: e}}
}

// troubled returns a pipeline whose sink is waiting.
func troubled(t *testing.T) admin.Pipeline {
	down := batching.WriterFunc(func(context.Context, topology.Batch) error { return errors.New("db7 refused the connection") })
	p := running(t, &batching.Bolt{Limits: batching.Limits{Size: 1}, Writer: down})
	servertest.Eventually(t, func() error {
		if p.Engines[0].Conditions()["out"].Status != health.Waiting {
			return errors.New("the sink is not waiting")
		}
		return nil
	})
	return p
}

func serve(t *testing.T, p admin.Pipeline) admin.Settings {
	settings := admin.Settings{Listen: devserver.FreeAddr(), Token: "sesame"}
	server := admin.New(settings, slog.New(slog.DiscardHandler))
	server.Show(p)
	if err := server.Listen(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Close)
	return settings
}

// page returns a page's text, whatever its status.
func page(t *testing.T, settings admin.Settings, path string) string {
	body, err := admin.Get(t.Context(), settings, path)
	if err != nil {
		return err.Error()
	}
	defer body.Close()
	text, err := io.ReadAll(body)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestAConditionIsInTheStatusAndTheMetricsAndItsCauseIsPrivate(t *testing.T) {
	settings := serve(t, troubled(t))
	for path, want := range map[string]string{
		"/api/status": `"condition":{"status":"waiting","activity":"delivery","cause":"db7 refused the connection","since":"`,
		"/metrics":    `downspout_condition{component="out",status="waiting"} 1`,
	} {
		if got := page(t, settings, path); !strings.Contains(got, want) {
			t.Errorf("%s lacks %s:\n%s", path, want, got)
		}
	}
	settings.Token = ""
	if got := page(t, settings, "/api/status"); strings.Contains(got, "db7") || !strings.Contains(got, `"status":"waiting"`) {
		t.Errorf("without the token the status is %s", got)
	}
}

func TestOnlyWaitingAndLosingMakeACopyUnready(t *testing.T) {
	var trouble *health.Reporter
	settings := serve(t, running(t, &topology.Basic{
		New: func(_ context.Context, task *topology.Task) (topology.TupleExecutor, error) {
			trouble = health.For(task.Log, "testing")
			return topology.TupleFunc(func(tuple.Tuple, *topology.Emitter) error { return nil }), nil
		},
	}))
	for status, want := range map[health.Status]string{
		health.Paused:  "ready\n",
		health.Waiting: "out is waiting: testing",
		health.Losing:  "out is losing: testing",
	} {
		trouble.Set(status, "a cause")
		if got := page(t, settings, "/readyz"); got != want {
			t.Errorf("a copy that is %v answers %q, want %q", status, got, want)
		}
	}
}
