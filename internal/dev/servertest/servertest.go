// Package servertest gives tests real servers. A server that cannot start fails the test.
package servertest

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/downspout-go/downspout/internal/dev/devserver"
)

// KafkaVariable names a running broker for tests to share, since one takes seconds to start.
const KafkaVariable = "DOWNSPOUT_TEST_KAFKA"

// Redis starts a server for one test.
func Redis(t testing.TB, args ...string) *devserver.Server {
	t.Helper()
	server, err := devserver.StartRedis(t.Context(), args...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Close)
	return server
}

// Database is a ClickHouse server with a connection to it.
type Database struct {
	*devserver.ClickHouse
	Conn clickhouse.Conn
	t    testing.TB
}

// ClickHouse starts a server for one test.
func ClickHouse(t testing.TB, options devserver.ClickHouseOptions) *Database {
	t.Helper()
	server, err := devserver.StartClickHouse(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Close)
	address := clickhouse.Options{Addr: []string{server.Addr}}
	if options.Version != "" {
		address = clickhouse.Options{Addr: []string{server.HTTPAddr}, Protocol: clickhouse.HTTP}
	}
	conn, err := clickhouse.Open(&address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return &Database{ClickHouse: server, Conn: conn, t: t}
}

// Exec runs statements.
func (d *Database) Exec(statements ...string) {
	d.t.Helper()
	for _, statement := range statements {
		if err := d.Conn.Exec(d.t.Context(), statement); err != nil {
			d.t.Fatalf("%s: %v", statement, err)
		}
	}
}

// Query returns a query's result as tab-separated lines, as ClickHouse itself prints them.
func (d *Database) Query(query string) string {
	d.t.Helper()
	var lines []string
	wrapped := "SELECT groupArray(formatRowNoNewline('TSVRaw', *)) FROM (" + query + ")"
	if err := d.Conn.QueryRow(d.t.Context(), wrapped).Scan(&lines); err != nil {
		d.t.Fatalf("%s: %v", query, err)
	}
	return strings.Join(lines, "\n")
}

// Await waits until a query gives want.
func (d *Database) Await(query, want string) {
	d.t.Helper()
	Eventually(d.t, func() error {
		if got := d.Query(query); got != want {
			return fmt.Errorf("%s\ngot  %q\nwant %q", query, got, want)
		}
		return nil
	})
}

// Eventually fails the test unless check passes within a time that only a hang exceeds.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	for deadline := time.Now().Add(90 * time.Second); ; time.Sleep(25 * time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
}

var (
	ownKafka   *devserver.Server
	startKafka = sync.OnceValue(func() (err error) {
		ownKafka, err = devserver.StartKafka(context.Background())
		return err
	})
)

// Kafka returns the address of a broker that tests share. The package's TestMain must call Main.
func Kafka(t testing.TB) string {
	t.Helper()
	if addr := os.Getenv(KafkaVariable); addr != "" {
		return addr
	}
	if err := startKafka(); err != nil {
		t.Fatal(err)
	}
	return ownKafka.Addr
}

// OldKafka starts a broker of a version before 3 for one test, and returns its address.
func OldKafka(t testing.TB, version string, properties ...string) string {
	t.Helper()
	broker, zooKeeper, err := devserver.StartOldKafka(t.Context(), version, properties...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(zooKeeper.Close)
	t.Cleanup(broker.Close)
	admin, err := kadm.NewOptClient(kgo.SeedBrokers(broker.Addr))
	if err != nil {
		t.Fatal(err)
	}
	defer admin.Close()
	Eventually(t, func() error { // It answers before it has become the controller.
		_, err := admin.ValidateCreateTopics(t.Context(), 1, 1, nil, "ready")
		return err
	})
	return broker.Addr
}

// Topic creates a topic with a name of its own, and deletes it after the test.
func Topic(t testing.TB, broker string, partitions int, configs map[string]*string) string {
	t.Helper()
	admin, err := kadm.NewOptClient(kgo.SeedBrokers(broker))
	if err != nil {
		t.Fatal(err)
	}
	topic := fmt.Sprintf("test-%d-%d", os.Getpid(), time.Now().UnixNano())
	if _, err := admin.CreateTopic(t.Context(), int32(partitions), 1, configs, topic); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_, _ = admin.DeleteTopic(ctx, topic) // The test may have stopped the broker.
		admin.Close()
	})
	return topic
}

// Main runs a package's tests, and then stops the servers that they shared.
func Main(m *testing.M) {
	m.Run()
	if ownKafka != nil {
		ownKafka.Close()
	}
}
