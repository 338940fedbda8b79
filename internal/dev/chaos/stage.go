package chaos

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"github.com/downspout-go/downspout/internal/dev/devserver"
	"github.com/downspout-go/downspout/internal/dev/faultproxy"
	"github.com/downspout-go/downspout/internal/dev/rig"
	"github.com/downspout-go/downspout/internal/dev/workload"
	"github.com/downspout-go/downspout/internal/outage"
)

const (
	partitions   = 4
	pollInterval = 20 * time.Millisecond

	countsTable = `CREATE TABLE counts (id UInt64, rows UInt64, bytes UInt64) ENGINE = SummingMergeTree ORDER BY id
SETTINGS non_replicated_deduplication_window = 1000`
	countsView = `CREATE MATERIALIZED VIEW counting TO counts AS SELECT id, count() AS rows, sum(bytes) AS bytes FROM logs GROUP BY id`
)

// impatience has Downspout notice faults in seconds. It changes no guarantee.
var impatience = []string{
	"grace=2s", "spouts.edge.timeout=4s", "spouts.backbone.session_timeout=6s",
	"sinks.warehouse.timeout=3s", "sinks.warehouse.batch.interval=250ms",
}

// A stage is the servers, and Downspout, which reaches each through a proxy. The publishers and the
// checker go to them directly.
type stage struct {
	Options
	random *rand.Rand
	load   *workload.Workload

	db                           *rig.Warehouse
	kafka, redis, lookupRedis    *devserver.Server
	dbLink, kafkaLink, redisLink *faultproxy.Proxy
	kafkaFlow                    *kafkaFlow
	pubSubFlow                   *pubSubFlow

	service  *rig.Service
	run      *rig.Process
	tuning   []string
	timeline []moment
	cleanups []func()

	neighbourhoods int // how many there have been
}

// A moment is the start of a fault, with how many messages each flow had published.
type moment struct {
	fault     string
	published [2]int
}

func (s *stage) onClose(cleanup func()) { s.cleanups = append(s.cleanups, cleanup) }

func (s *stage) close() {
	if s.run != nil {
		s.run.Kill()
	}
	for _, cleanup := range slices.Backward(s.cleanups) {
		cleanup()
	}
}

func (s *stage) open(ctx context.Context) (err error) {
	s.load = workload.New(s.Seed)
	for _, open := range []func(context.Context) error{s.openClickHouse, s.openRedis, s.openLookupRedis, s.openKafka} {
		if err := open(ctx); err != nil {
			return err
		}
	}
	backbone := s.kafkaFlow.topic.Spout()
	backbone["brokers"] = []string{s.kafkaLink.Addr}
	s.service, err = rig.NewService(s.Binary, s.Dir, rig.Pipeline{
		Spouts:     map[string]rig.Options{"edge": rig.Channel(s.redisLink.Addr).Spout(), "backbone": backbone},
		Format:     workload.Text.Format,
		ClickHouse: "clickhouse://" + s.dbLink.Addr + "/default",
	})
	if err != nil {
		return err
	}
	if err := s.service.Edit(s.addBranches); err != nil {
		return err
	}
	return s.start()
}

func (s *stage) link(target string) (*faultproxy.Proxy, error) {
	proxy, err := faultproxy.Start(target)
	if err == nil {
		s.onClose(proxy.Close)
	}
	return proxy, err
}

func (s *stage) openClickHouse(ctx context.Context) (err error) {
	statements := []string{workload.Table, countsTable, countsView}
	if s.NoDeduplication {
		for i, statement := range statements {
			statements[i] = strings.Replace(statement, "window = 1000", "window = 0", 1)
		}
	}
	if s.db, err = rig.StartWarehouseWith(ctx, withCopier, append(statements, branchTables...)...); err != nil {
		return err
	}
	s.onClose(s.db.Close)
	s.onClose(func() { _ = os.Rename(filepath.Join(s.db.Dir, "server.log"), filepath.Join(s.Dir, "clickhouse.log")) })
	s.dbLink, err = s.link(s.db.Addr)
	return err
}

func (s *stage) openRedis(ctx context.Context) (err error) {
	if s.redis, err = devserver.StartRedis(ctx); err != nil {
		return err
	}
	s.onClose(s.redis.Close)
	logging.Disable() // The client would report each burst that finds Redis down.
	// A retry would publish a message twice.
	client := redis.NewClient(&redis.Options{Addr: s.redis.Addr, ClientName: publisherName, MaxRetries: -1, DialerRetries: 1, ReadTimeout: rig.Patience})
	s.onClose(func() { _ = client.Close() })
	s.pubSubFlow = &pubSubFlow{client: client, load: s.load, brokenAt: map[string]int{}}
	s.redisLink, err = s.link(s.redis.Addr)
	return err
}

// openKafka gives the broker a second listener, since clients go on to the address that it advertises.
func (s *stage) openKafka(ctx context.Context) (err error) {
	behind := devserver.FreeAddr()
	if s.kafkaLink, err = s.link(behind); err != nil {
		return err
	}
	s.kafka, err = devserver.StartKafka(ctx,
		"listeners=PLAINTEXT://{broker},CONTROLLER://{controller},PROXIED://"+behind,
		"advertised.listeners=PLAINTEXT://{broker},PROXIED://"+s.kafkaLink.Addr,
		"listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,PROXIED:PLAINTEXT")
	if err != nil {
		return err
	}
	s.onClose(s.kafka.Close)
	topic, err := rig.NewTopic(ctx, s.kafka.Addr, partitions)
	if err != nil {
		return err
	}
	s.onClose(topic.Close)
	s.kafkaFlow = &kafkaFlow{topic: topic, load: s.load}
	return nil
}

func (s *stage) start(args ...string) error {
	settings := slices.Concat(impatience, s.tuning)
	if s.NoDeduplication {
		settings = append(settings, "sinks.warehouse.delivery=at_least_once")
	}
	run, err := s.service.Start(append(rig.Set(settings...), args...)...)
	if err == nil {
		s.run = run
	}
	return err
}

// linger lets a random time pass, up to a limit.
func (s *stage) linger(ctx context.Context, limit time.Duration) error {
	if err := outage.Sleep(ctx, time.Duration(s.random.Int64N(int64(limit)))); err != nil {
		return err
	}
	return s.run.Alive()
}

// catchUp waits until something that is published from now on has come through Pub/Sub, and through
// each partition. What is missing before that is for the checker to find.
func (s *stage) catchUp(ctx context.Context) error {
	query := fmt.Sprintf(`SELECT toUInt64(if(count() <= %d, 1e9, sum(greatest(0, if(lane %% 2 = %d, %d, %d) - newest))))
FROM (SELECT if(id %% 2 = %[2]d, id %% (2 * %[1]d), %[5]d) AS lane, max(id) AS newest FROM logs GROUP BY lane)`,
		partitions, viaKafka, messageID(viaKafka, s.kafkaFlow.published()), messageID(viaPubSub, s.pubSubFlow.published()), viaPubSub)
	return s.run.Await(ctx, 5*pollInterval, func() error {
		behind, err := s.db.Number(ctx, query)
		if err == nil && behind > 0 {
			return fmt.Errorf("a partition or the channel is stuck, %d ids behind", behind)
		}
		return err
	})
}

// newNeighbour prepares another service beside the one under test, in a new folder whose name begins with prefix.
func (s *stage) newNeighbour(prefix string, config []byte) (*rig.Service, error) {
	dir, err := os.MkdirTemp(s.Dir, prefix)
	if err != nil {
		return nil, err
	}
	neighbour := &rig.Service{Binary: s.Binary, Dir: dir, Config: filepath.Join(dir, "downspout.yaml")}
	return neighbour, os.WriteFile(neighbour.Config, config, 0o600)
}
