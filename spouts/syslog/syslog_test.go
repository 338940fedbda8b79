package syslog

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/internal/dev/devserver"
	"github.com/downspout-go/downspout/internal/dev/servertest"
	"github.com/downspout-go/downspout/internal/health"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/topologytest"
)

// A pipeline is a spout's state and what has been delivered from it, across runs.
type pipeline struct {
	*topologytest.Running
	t       *testing.T
	addr    string
	options engine.Options
	sink    topologytest.Collector
}

func newPipeline(t *testing.T) *pipeline {
	p := &pipeline{t: t, addr: devserver.FreeAddr(), options: engine.Options{State: t.TempDir()}}
	p.sink.Demand.Facts = true
	return p
}

func (p *pipeline) launch(listen string) *pipeline { return p.launchSpout(&Spout{Address: listen}) }

func (p *pipeline) launchSpout(spout topology.Spout) *pipeline {
	topo := topology.New("test")
	topo.Spout("in", spout)
	topo.Bolt("out", &p.sink).From("in")
	p.Running = topologytest.Start(p.t, topo, p.options)
	return p
}

func (p *pipeline) start() *pipeline {
	<-p.launch(devserver.Port(p.addr)).Engine().Running()
	return p
}

func (p *pipeline) dial(network string) net.Conn {
	conn, err := net.Dial(network, p.addr)
	must(p.t, err)
	p.t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func (p *pipeline) await(done func() bool) {
	p.t.Helper()
	servertest.Eventually(p.t, func() error {
		if !done() {
			return fmt.Errorf("still waiting, with %d rows", p.sink.Len())
		}
		return nil
	})
}

func (p *pipeline) finish(want ...string) {
	p.t.Helper()
	p.await(func() bool { return p.sink.Len() >= len(want) })
	must(p.t, p.Stop())
	if got := p.sink.Strings("_raw"); !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		p.t.Fatalf("got %d messages, want %d: %.40q", len(got), len(want), got[:min(len(got), 20)])
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func send(t *testing.T, conn net.Conn, text string) {
	t.Helper()
	_, err := io.WriteString(conn, text)
	must(t, err)
}

func TestFactsOverBothProtocols(t *testing.T) {
	t.Parallel()
	for _, network := range []string{"udp", "tcp"} {
		p := newPipeline(t).start()
		conn := p.dial(network)
		send(t, conn, "<190>Mar 10 08:00:00 web-1 nginx: one\n")
		send(t, conn, "two\n")
		p.finish("one", "two")
		first, bare := p.sink.Tuples()[0], p.sink.Tuples()[1]
		facts := fmt.Sprintln(first.String("_sender"), first.String("_host"), first.String("_app"), first.Int("_facility"), first.Int("_severity"))
		if facts != "127.0.0.1 web-1 nginx 23 6\n" || time.Since(first.Time("_received_at")) > time.Hour {
			t.Errorf("%s: the facts are %s", network, facts)
		}
		if !bare.IsNull("_host") || !bare.IsNull("_severity") || bare.Int("_offset") <= first.Int("_offset") {
			t.Errorf("%s: a message with no header gave %v", network, bare)
		}
	}
}

func TestListensThroughAReloadAndUntilTheProcessExits(t *testing.T) {
	t.Parallel()
	p := newPipeline(t)
	p.options.Keeper = new(engine.Keeper)
	tcp, udp := p.start().dial("tcp"), p.dial("udp")
	var sent []string
	sendSome := func() {
		for range 20 {
			for _, conn := range []net.Conn{tcp, udp} {
				sent = append(sent, strconv.Itoa(len(sent)))
				send(t, conn, "<13>"+sent[len(sent)-1]+"\n")
			}
		}
	}
	sendSome()
	p.Engine().Suspend()
	must(t, p.Wait())
	sendSome()
	p.start().Kill()
	sendSome()
	must(t, p.start().Stop())
	if gaps := p.Meter("in", "gaps_total"); gaps != 0 {
		t.Errorf("%d gaps", gaps)
	}
	sendSome()
	must(t, p.options.Keeper.Close())

	p.options.Keeper = nil
	p.start().finish(sent...)
	if gaps := p.Meter("in", "gaps_total"); gaps != 1 {
		t.Errorf("a restart gave %d gaps", gaps)
	}
}

func TestAMessageThatIsTooLargeIsADeadLetter(t *testing.T) {
	t.Parallel()
	p := newPipeline(t).start()
	send(t, p.dial("tcp"), "<13>"+strings.Repeat("x", 10*maxMessage)+"\n<13>next\n")
	p.finish("next")
	if letters := p.DeadLetters(); len(letters) != 1 || !strings.Contains(letters[0].Reason, "128KiB") {
		t.Errorf("got %d dead letters", len(letters))
	}
}

func TestDatagramsThatTheKernelDropsAreCounted(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("only Linux says how many")
	}
	p := newPipeline(t)
	opened := make(chan *server, 1)
	p.launchSpout(&exposed{Spout: Spout{Address: p.addr}, opened: opened})
	server, conn := <-opened, p.dial("udp")
	sent := int64(0)
	sendOne := func() {
		send(t, conn, "<13>x")
		sent++
	}
	accountedFor := func() bool { return int64(p.sink.Len())+p.Meter("in", "missed_messages_total") == sent }
	sendOne()
	p.await(accountedFor)

	server.udp.setBuffer(1)
	server.mu.Lock() // The receiver is held up.
	for range 500 {
		sendOne()
	}
	server.mu.Unlock()
	p.await(func() bool {
		sendOne() // The count comes with the next datagram that fits.
		return p.Engine().Conditions()["in"].Status == health.Losing
	})
	server.udp.setBuffer(socketBuffer)
	sendOne()
	p.await(accountedFor)
}

// exposed is a Spout that hands its server to the test.
type exposed struct {
	Spout
	opened chan<- *server
}

func (e *exposed) Open(ctx context.Context, task *topology.Task) (topology.Reader, error) {
	reader, err := e.Spout.Open(ctx, task)
	if err == nil {
		kept, _ := task.Keep(task.Dir+" "+e.address(), nil) // It is kept already.
		e.opened <- kept.(*server)
	}
	return reader, err
}

func TestMistakesNameTheCause(t *testing.T) {
	t.Parallel()
	running := newPipeline(t).start()
	if err := newPipeline(t).launch(running.addr).Wait(); err == nil || !strings.Contains(err.Error(), "listen: ") {
		t.Errorf("a port that is in use gave %v", err)
	}
	for _, listen := range []string{"localhost", "udp://127.0.0.1:5514", "127.0.0.1:0", "70000"} {
		topo := topology.New("test")
		topo.Spout("in", &Spout{Address: listen})
		topo.Bolt("out", new(topologytest.Collector)).From("in")
		if _, err := engine.New(topo, engine.Options{}); err == nil || !strings.Contains(err.Error(), "is not an address") {
			t.Errorf("%s gave %v", listen, err)
		}
	}
	shared := newPipeline(t)
	must(t, engine.Arrange(t.Context(), shared.options.State, 1))
	shared.options.Worker = &engine.Worker{Count: 1, Dir: t.TempDir()}
	if err := shared.launch(shared.addr).Wait(); !errors.Is(err, errShared) {
		t.Errorf("shared state gave %v", err)
	}
}
