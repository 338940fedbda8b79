package devserver

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

const keeperVersion = "3.9.6"

// ZooKeeper needs the last two to start, and does not bring them.
const keeperPOM = `<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>downspout</groupId><artifactId>zookeeper</artifactId><version>1</version>
  <dependencies>
    <dependency><groupId>org.apache.zookeeper</groupId><artifactId>zookeeper</artifactId><version>` + keeperVersion + `</version></dependency>
    <dependency><groupId>io.dropwizard.metrics</groupId><artifactId>metrics-core</artifactId><version>4.1.12.1</version></dependency>
    <dependency><groupId>org.xerial.snappy</groupId><artifactId>snappy-java</artifactId><version>1.1.10.5</version></dependency>
  </dependencies>
</project>`

const keeperConfig = `dataDir=data
tickTime=500
forceSync=no
admin.enableServer=false
clientPortAddress=127.0.0.1
`

// StartKeeper starts a one-node ZooKeeper for replicas of ClickHouse. The first call downloads it with Maven.
func StartKeeper(ctx context.Context) (*Server, error) {
	jars, err := cached("zookeeper-"+keeperVersion, func(dir string) error {
		if err := os.WriteFile(filepath.Join(dir, "pom.xml"), []byte(keeperPOM), 0o644); err != nil {
			return err
		}
		return run(ctx, dir, "mvn", "--quiet", "--batch-mode", "dependency:copy-dependencies", "-DoutputDirectory=.")
	})
	if err != nil {
		return nil, err
	}
	server, err := newServer("zookeeper")
	if err != nil {
		return nil, err
	}
	config := keeperConfig + "clientPort=" + Port(server.Addr)
	if err := os.WriteFile(filepath.Join(server.Dir, "zoo.cfg"), []byte(config), 0o600); err != nil {
		return nil, err
	}
	server.command = func() *exec.Cmd {
		return exec.Command("java", "-Xmx256m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", filepath.Join(jars, "*"),
			"org.apache.zookeeper.server.ZooKeeperServerMain", "zoo.cfg")
	}
	server.ready = func(ctx context.Context) error { return keeperServes(ctx, server.Addr) }
	return server, server.firstStart(ctx)
}

// keeperServes asks for ZooKeeper's status, since it listens for some time before it takes sessions.
func keeperServes(ctx context.Context, addr string) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return err
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(5 * time.Second))
	_, _ = io.WriteString(conn, "srvr") // Reading shows any fault.
	if status, _ := io.ReadAll(conn); !bytes.Contains(status, []byte("Mode: standalone")) {
		return fmt.Errorf("its status is %q", status)
	}
	return nil
}
