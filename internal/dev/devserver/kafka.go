package devserver

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const kafkaVersion = "4.4.0"

const kafkaPOM = `<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>downspout</groupId><artifactId>kafka</artifactId><version>1</version>
  <dependencies>
    <dependency><groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>%s</version></dependency>
  </dependencies>
</project>`

// kafkaProperties suit a small broker of any version.
const kafkaProperties = `log.dirs=data
listeners=PLAINTEXT://{broker}
advertised.listeners=PLAINTEXT://{broker}
auto.create.topics.enable=false
group.initial.rebalance.delay.ms=0
broker.session.timeout.ms=2000
broker.heartbeat.interval.ms=500
offsets.topic.num.partitions=1
offsets.topic.replication.factor=1
transaction.state.log.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
log.cleaner.backoff.ms=200
log.cleaner.dedupe.buffer.size=8388608
`

const combinedProperties = `process.roles=broker,controller
node.id=1
listeners=PLAINTEXT://{broker},CONTROLLER://{controller}
controller.listener.names=CONTROLLER
controller.quorum.voters=1@{controller}`

// StartKafka starts a one-node Apache Kafka. The first call downloads it with Maven; it needs Java 17.
// Further properties override the usual ones; in them {broker} and {controller} stand for the addresses.
func StartKafka(ctx context.Context, properties ...string) (*Server, error) {
	server, err := newKafka(ctx, kafkaVersion, slices.Concat([]string{combinedProperties}, properties))
	if err != nil {
		return nil, err
	}
	return server, server.firstStart(ctx)
}

// StartOldKafka starts one broker of a version before 3, such as "2.8.2", and its ZooKeeper. Close both.
func StartOldKafka(ctx context.Context, version string, properties ...string) (broker, zooKeeper *Server, err error) {
	java, err := kafkaJava(ctx, version)
	if err != nil {
		return nil, nil, err
	}
	if zooKeeper, err = newServer("zookeeper"); err != nil {
		return nil, nil, err
	}
	config := "dataDir=data\nadmin.enableServer=false\nclientPortAddress=127.0.0.1\nclientPort=" + Port(zooKeeper.Addr)
	if err := os.WriteFile(filepath.Join(zooKeeper.Dir, "zoo.cfg"), []byte(config), 0o600); err != nil {
		return nil, nil, err
	}
	zooKeeper.command = func() *exec.Cmd {
		return exec.Command("java", java("org.apache.zookeeper.server.ZooKeeperServerMain", "zoo.cfg")...)
	}
	if err := zooKeeper.firstStart(ctx); err != nil {
		return nil, nil, err
	}
	connect := "zookeeper.connect=" + zooKeeper.Addr + "\nzookeeper.session.timeout.ms=30000"
	if broker, err = newKafka(ctx, version, slices.Concat([]string{connect}, properties)); err == nil {
		err = broker.firstStart(ctx)
	}
	if err != nil {
		zooKeeper.Close()
	}
	return broker, zooKeeper, err
}

// kafkaJava returns a function that gives the arguments with which java runs a class of a version of Kafka.
func kafkaJava(ctx context.Context, version string) (func(args ...string) []string, error) {
	jars, err := cached("kafka-"+version, func(dir string) error {
		if err := os.WriteFile(filepath.Join(dir, "pom.xml"), fmt.Appendf(nil, kafkaPOM, version), 0o644); err != nil {
			return err
		}
		return run(ctx, dir, "mvn", "--quiet", "--batch-mode", "dependency:copy-dependencies", "-DoutputDirectory=.")
	})
	// The quick compiler alone and a simple collector halve the start on a small machine.
	options := []string{"-Xmx768m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", filepath.Join(jars, "*")}
	return func(args ...string) []string { return slices.Concat(options, args) }, err
}

// newKafka returns a node that is ready to start.
func newKafka(ctx context.Context, version string, properties []string) (*Server, error) {
	java, err := kafkaJava(ctx, version)
	if err != nil {
		return nil, err
	}
	server, err := newServer("kafka")
	if err != nil {
		return nil, err
	}
	addresses := strings.NewReplacer("{broker}", server.Addr, "{controller}", FreeAddr())
	config := addresses.Replace(kafkaProperties + strings.Join(properties, "\n"))
	if err := os.WriteFile(filepath.Join(server.Dir, "server.properties"), []byte(config), 0o600); err != nil {
		return nil, err
	}
	if version == kafkaVersion { // ZooKeeper's brokers format their own storage.
		format := java("kafka.tools.StorageTool", "format", "--cluster-id", "ZG93bnNwb3V0LWRldi0wMQ", "--config", "server.properties")
		if err := run(ctx, server.Dir, "java", format...); err != nil {
			server.Close()
			return nil, fmt.Errorf("format Kafka's storage: %w", err)
		}
	}
	server.command = func() *exec.Cmd { return exec.Command("java", java("kafka.Kafka", "server.properties")...) }
	server.ready = func(ctx context.Context) error {
		client, err := kgo.NewClient(kgo.SeedBrokers(server.Addr))
		if err != nil {
			return err
		}
		defer client.Close()
		ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
		defer cancel()
		return client.Ping(ctx)
	}
	return server, nil
}
