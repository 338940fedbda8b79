package devserver

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const kafkaVersion = "4.4.0"

const kafkaPOM = `<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>downspout</groupId><artifactId>kafka</artifactId><version>1</version>
  <dependencies>
    <dependency><groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>` + kafkaVersion + `</version></dependency>
  </dependencies>
</project>`

const kafkaProperties = `process.roles=broker,controller
node.id=1
log.dirs=data
listeners=PLAINTEXT://{broker},CONTROLLER://{controller}
advertised.listeners=PLAINTEXT://{broker}
controller.listener.names=CONTROLLER
controller.quorum.voters=1@{controller}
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

// StartKafka starts a one-node Apache Kafka. The first call downloads it with Maven; it needs Java 17.
// Further properties override the usual ones; in them {broker} and {controller} stand for the addresses.
func StartKafka(ctx context.Context, properties ...string) (*Server, error) {
	jars, err := cached("kafka-"+kafkaVersion, func(dir string) error {
		if err := os.WriteFile(filepath.Join(dir, "pom.xml"), []byte(kafkaPOM), 0o644); err != nil {
			return err
		}
		return run(ctx, dir, "mvn", "--quiet", "--batch-mode", "dependency:copy-dependencies", "-DoutputDirectory=.")
	})
	if err != nil {
		return nil, err
	}
	server, err := newServer("kafka")
	if err != nil {
		return nil, err
	}
	config := strings.NewReplacer("{broker}", server.Addr, "{controller}", FreeAddr()).Replace(kafkaProperties + strings.Join(properties, "\n"))
	if err := os.WriteFile(filepath.Join(server.Dir, "server.properties"), []byte(config), 0o600); err != nil {
		return nil, err
	}
	// The quick compiler alone and a simple collector halve the start on a small machine.
	java := func(args ...string) []string {
		return append([]string{"-Xmx768m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", filepath.Join(jars, "*")}, args...)
	}
	format := java("kafka.tools.StorageTool", "format", "--cluster-id", "ZG93bnNwb3V0LWRldi0wMQ", "--config", "server.properties")
	if err := run(ctx, server.Dir, "java", format...); err != nil {
		server.Close()
		return nil, fmt.Errorf("format Kafka's storage: %w", err)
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
	return server, server.firstStart(ctx)
}
