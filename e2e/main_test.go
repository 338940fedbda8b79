package e2e

import (
	"context"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/downspout-go/downspout/internal/dev/devserver"
	"github.com/downspout-go/downspout/internal/dev/faultproxy"
	"github.com/downspout-go/downspout/internal/dev/rig"
	"github.com/downspout-go/downspout/internal/dev/servertest"
)

var binary string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "downspout-e2e-")
	if err == nil {
		binary, err = rig.Build(context.Background(), dir, "cmd/downspout")
	}
	if err == nil {
		err = os.Setenv("DOWNSPOUT_HTTP_LISTEN", "127.0.0.1:0") // The default port may be someone else's.
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer os.RemoveAll(dir)
	servertest.Main(m)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A warehouse is a ClickHouse server, which Downspout reaches through a proxy.
type warehouse struct {
	*servertest.Database
	link *faultproxy.Proxy
}

func newWarehouse(t *testing.T, statements ...string) warehouse {
	t.Helper()
	db := servertest.ClickHouse(t, devserver.ClickHouseOptions{})
	db.Exec(statements...)
	link, err := faultproxy.Start(db.Addr)
	must(t, err)
	t.Cleanup(link.Close)
	return warehouse{db, link}
}

func (w warehouse) url() string { return "clickhouse://" + w.link.Addr + "/default" }

// awaitRows waits for at least so many, in a table that may not exist yet.
func (w warehouse) awaitRows(t *testing.T, run *rig.Process, table string, rows int) {
	t.Helper()
	db := rig.Warehouse{ClickHouse: w.ClickHouse, Conn: w.Conn}
	await(t, run, func() error { return db.Holds(t.Context(), table, rows) })
}

func await(t *testing.T, run *rig.Process, check func() error) {
	t.Helper()
	must(t, run.Await(t.Context(), 30*time.Millisecond, check))
}

func newTopic(t *testing.T, partitions int, producer ...kgo.Opt) *rig.Topic {
	t.Helper()
	topic, err := rig.NewTopic(t.Context(), servertest.Kafka(t), partitions, producer...)
	must(t, err)
	t.Cleanup(topic.Close)
	return topic
}

func newService(t *testing.T, source rig.Source, format string, db warehouse) *rig.Service {
	t.Helper()
	service, err := rig.NewService(binary, t.TempDir(), rig.Pipeline{
		Spouts: map[string]rig.Options{"source": source.Spout()}, Format: format, ClickHouse: db.url(),
	})
	must(t, err)
	return service
}

// shipped returns a service on one of the configs that come with Downspout.
func shipped(t *testing.T, name string, db warehouse, env ...string) *rig.Service {
	t.Helper()
	config, err := filepath.Abs(filepath.Join("..", "configs", name))
	must(t, err)
	return &rig.Service{Binary: binary, Dir: t.TempDir(), Config: config, Env: append(env, "CLICKHOUSE_URL="+db.url())}
}

func start(t *testing.T, service *rig.Service, args ...string) *rig.Process {
	t.Helper()
	run, err := service.Start(args...)
	must(t, err)
	t.Cleanup(run.Kill)
	return run
}

// finish waits for a run that ends by itself.
func finish(t *testing.T, run *rig.Process) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
	defer cancel()
	must(t, run.Wait(ctx))
}

func command(t *testing.T, service *rig.Service, name string) string {
	t.Helper()
	output, err := service.Command(name).CombinedOutput()
	if err != nil {
		t.Fatalf("downspout %s: %v\n%s", name, err, output)
	}
	return string(output)
}

func messages(lines ...string) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for _, line := range lines {
			if !yield([]byte(line)) {
				return
			}
		}
	}
}
