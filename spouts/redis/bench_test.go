package redis

import (
	"io"
	"log/slog"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/downspout-go/downspout/internal/dev/devserver"
	"github.com/downspout-go/downspout/internal/dev/servertest"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// bare runs a Reader with no engine, and only counts its rows.
type bare struct {
	topology.Host
	topology.SpoutOutput
	frame     *tuple.Frame
	positions map[string]topology.Position
	meters    sync.Map
	caughtUp  bool
	b         *testing.B
}

func (h *bare) Keep(_ string, open func() (io.Closer, error)) (io.Closer, error) {
	kept, err := open()
	h.b.Cleanup(func() { _ = kept.Close() })
	return kept, err
}

func (h *bare) SetLag(_ string, lag topology.Lag)           { h.caughtUp = lag == topology.CaughtUp }
func (*bare) Ahead(string) bool                             { return false }
func (*bare) Partition(string)                              {}
func (h *bare) Frame(string) *tuple.Frame                   { return h.frame }
func (*bare) Reject([]byte, int64, error)                   {}
func (h *bare) SetPosition(key string, p topology.Position) { h.positions[key] = p }
func (h *bare) ForgetPosition(key string)                   { delete(h.positions, key) }
func (h *bare) Meter(name string) *atomic.Int64 {
	meter, _ := h.meters.LoadOrStore(name, new(atomic.Int64))
	return meter.(*atomic.Int64)
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

var benchLine = strings.Repeat("0123456789", 25)

// pipe sends a command n times, unpaced, from a process of its own.
func pipe(b *testing.B, server *devserver.Server, n int, command ...string) *exec.Cmd {
	const chunk = 1000
	cmd := exec.CommandContext(b.Context(), "redis-benchmark", append([]string{"-p", devserver.Port(server.Addr), "-c", "1", "-P", "1000", "-n", strconv.Itoa((n + chunk - 1) / chunk * chunk)}, command...)...)
	if err := cmd.Start(); err != nil {
		b.Fatal(err)
	}
	return cmd
}

// consume reports the CPU that this process spends on each of b.N rows, once start has returned.
func consume(b *testing.B, spout topology.Spout, start func(next func(), host *bare)) {
	if err := option.Complete(spout); err != nil {
		b.Fatal(err)
	}
	schema := tuple.MustSchema(tuple.Field{Name: tuple.RawField, Type: tuple.String}, tuple.Field{Name: tuple.OffsetField, Type: tuple.Int})
	host := &bare{b: b, frame: schema.NewFrame(), positions: map[string]topology.Position{}}
	task := &topology.Task{Host: host, Topology: "bench", Component: "in", Count: 1, StateID: "bench", Dir: b.TempDir(), Log: slog.New(slog.DiscardHandler)}
	reader, err := spout.Open(b.Context(), task)
	if err != nil {
		b.Fatal(err)
	}
	defer reader.(io.Closer).Close()
	rows, committed := 0, 0
	next := func() {
		if err := reader.Next(b.Context(), host); err != nil {
			b.Fatal(err)
		}
		rows += host.frame.Len()
		if host.frame.Truncate(0); rows >= committed+100_000 {
			if committed = rows; reader.(topology.Committer).Commit(b.Context(), host.positions) != nil {
				b.Fatal("commit failed")
			}
		}
		if host.Meter("gaps_total").Load() > 0 {
			b.Fatal("Redis cut the subscriber off")
		}
	}
	start(next, host)
	before := cpuTime()
	for b.ResetTimer(); rows < b.N; {
		next()
	}
	b.ReportMetric(float64(cpuTime()-before)/float64(b.N), "cpu-ns/op")
}

func BenchmarkPubSub(b *testing.B) {
	server := servertest.Redis(b)
	consume(b, &PubSub{URL: option.Secret(server.Addr), Channels: []string{"access-logs"}}, func(next func(), host *bare) {
		for !host.caughtUp {
			next()
		}
		publisher := pipe(b, server, b.N, "PUBLISH", "access-logs", benchLine)
		b.Cleanup(func() { _ = publisher.Wait() })
	})
}

func BenchmarkStreams(b *testing.B) {
	server := servertest.Redis(b)
	must(b, pipe(b, server, b.N, "XADD", "logs", "*", "line", benchLine).Wait())
	consume(b, &Streams{URL: option.Secret(server.Addr), Streams: []string{"logs"}}, func(func(), *bare) {})
}

func BenchmarkList(b *testing.B) {
	server := servertest.Redis(b)
	must(b, pipe(b, server, b.N, "RPUSH", "logs", benchLine).Wait())
	consume(b, &List{URL: option.Secret(server.Addr), Lists: []string{"logs"}}, func(func(), *bare) {})
}
