package service_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/downspout-go/downspout/internal/dev/redistest"
	"github.com/downspout-go/downspout/internal/dev/servertest"
	"github.com/downspout-go/downspout/service"
	"github.com/downspout-go/downspout/sinks/jsonl"
	"github.com/downspout-go/downspout/topology"
)

func TestAConfigSavedInTwoWritesLosesNoSink(t *testing.T) {
	const first = `http: none
spouts:
  logs: {type: file, paths: access.log, follow: true}
bolts:
  parse: {type: parse, input: logs, format: combined}
sinks:
  copy: {type: jsonl, input: parse, path: copy.jsonl}
`
	const second = "  out:\n    type: jsonl\n    input: parse\n    path: out.jsonl\n    batch: {interval: 20ms}\n"
	const third = "    fields: [status]\n"
	s := serveConfig(t, first+second+third)

	s.edit(second+third, "# Edited.\n")
	s.awaitLog("sinks.out is gone, and the file may be only partly written", 1)
	s.appendLog(goodLine)
	s.awaitRows(`{"status":200}`, 1)

	s.edit(third, "") // It would write the addresses.
	s.awaitLog("the config has lost its end", 1)
	s.appendLog(goodLine)
	s.awaitRows(`{"status":200}`, 2)

	s.edit("[status]", "[path]")
	s.awaitLog("msg=running", 2)

	s.edit(second+third, "")
	s.awaitLog("sinks.out is gone", 2)
	must(t, syscall.Kill(os.Getpid(), syscall.SIGHUP))
	s.awaitLog("msg=running", 3)
}

// A slowSink holds up whoever settles it, once it is told to.
type slowSink struct {
	jsonl.Sink
	Slow    bool `option:"slow"`
	entered func()
	release <-chan struct{}
}

func (s *slowSink) Declare(d *topology.Declaration) error {
	if s.Slow {
		s.entered()
		<-s.release
	}
	return s.Sink.Declare(d)
}

func TestASlowReloadDoesNotHoldUpHeartbeats(t *testing.T) {
	r := redistest.Single(t)
	config := fmt.Sprintf(unnamedConfig, "state: file://state\nworkers: 2\nmember_timeout: 1s", streamSpout(r), "out.jsonl")
	config = strings.Replace(config, "type: jsonl", "type: slow", 1)
	inProject(t, config, "")
	entered, release := make(chan struct{}), make(chan struct{})
	defer close(release)
	enter := sync.OnceFunc(func() { close(entered) })
	withSlowSink := service.New()
	withSlowSink.RegisterSink("slow", func() topology.Bolt { return &slowSink{entered: enter, release: release} })
	s := start(t, withSlowSink)
	s.config = config
	s.awaitLog("msg=running", 2)

	s.edit("type: slow", "type: slow, slow: true")
	<-entered
	lease := strings.Trim(r.Must("keys", "downspout:*:members"), "[]")
	renewals := map[string]bool{}
	servertest.Eventually(t, func() error {
		values, err := r.HVals(t.Context(), lease).Result()
		renewals[strings.Join(slices.Sorted(slices.Values(values)), " ")] = true
		if err == nil && len(renewals) < 5 {
			err = fmt.Errorf("the lease has had only these values: %v", renewals)
		}
		return err
	})
}

// An unopenable is a sink whose fault no check can see.
type unopenable struct{ jsonl.Sink }

func (*unopenable) Open(context.Context, *topology.Task) (topology.Executor, error) {
	return nil, errors.New("it will not open")
}

func TestAPubSubPipelineGoesBackToItsOldConfigIfTheNewOneFailsToStart(t *testing.T) {
	server := servertest.Redis(t)
	config := fmt.Sprintf(`http: none
spouts:
  edge: {type: redis_pubsub, url: "redis://%s", channels: [logs]}
bolts:
  parse: {type: parse, input: edge, format: combined}
sinks:
  out: {type: jsonl, input: parse, path: out.jsonl, fields: [status], batch: {interval: 20ms}}
`, server.Addr)
	inProject(t, config, "")
	program := service.New()
	program.RegisterSink("unopenable", func() topology.Bolt { return new(unopenable) })
	s := start(t, program)
	s.config = config
	s.awaitLog("msg=subscribed", 1)
	client := redis.NewClient(&redis.Options{Addr: server.Addr})
	defer client.Close()
	must(t, client.Publish(t.Context(), "logs", goodLine).Err())
	s.awaitRows(`{"status":200}`, 1)

	s.edit("sinks:\n", "sinks:\n  broken: {type: unopenable, input: parse, path: broken.jsonl}\n")
	s.awaitLog("the new config is refused", 1)
	must(t, client.Publish(t.Context(), "logs", goodLine).Err())
	s.awaitRows(`{"status":200}`, 2)
}
