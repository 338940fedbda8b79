package devserver

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"

	"github.com/ClickHouse/ch-go"
)

// chDB is the whole ClickHouse engine as a library, from ClickHouse's makers. It serves the real protocols.
const chdbVersion = "26.7.3-stable.1"

// ClickHouse is a running server. Its Addr speaks the native protocol.
type ClickHouse struct {
	*Server
	HTTPAddr string

	front *http.Server // of an older version
}

// ClickHouseOptions vary a server.
type ClickHouseOptions struct {
	// HTTP opens the HTTP port too. The default user has no password, so any web page could use that port.
	HTTP bool
	// Files are written to the server's folder first. One named config.xml is its configuration.
	Files map[string]string
	// Replica lets it write to replicated tables, if config.xml names a Keeper. That needs Linux on x86-64. Run
	// SYSTEM STOP REPLICATION QUEUES after each CREATE: fetching a part from another replica crashes it.
	Replica bool
	// Version asks for an older engine, such as "24.8". That speaks HTTP only, and takes no other option.
	Version string
}

// Close kills the server and removes its data.
func (c *ClickHouse) Close() {
	if c.front != nil {
		_ = c.front.Close()
	}
	c.Server.Close()
}

// URL returns the address as a sink's url.
func (c *ClickHouse) URL() string { return "clickhouse://" + c.Addr + "/default" }

// StartClickHouse starts an empty server. The first call downloads it with npm.
func StartClickHouse(ctx context.Context, options ClickHouseOptions) (*ClickHouse, error) {
	if options.Version != "" {
		return startOldClickHouse(ctx, options.Version)
	}
	library, err := installChDB(ctx)
	if err != nil {
		return nil, err
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	server, err := newServer("clickhouse")
	if err != nil {
		return nil, err
	}
	clickhouse := &ClickHouse{Server: server}
	args := []string{"--path=" + filepath.Join(server.Dir, "data"), "--listen_host=127.0.0.1", "--tcp_port=" + Port(server.Addr)}
	listen := "SYSTEM START LISTEN TCP; "
	if options.HTTP {
		clickhouse.HTTPAddr = FreeAddr()
		args, listen = append(args, "--http_port="+Port(clickhouse.HTTPAddr)), "SYSTEM START LISTEN HTTP; "+listen
	}
	for name, text := range options.Files {
		if err := os.WriteFile(filepath.Join(server.Dir, name), []byte(text), 0o600); err != nil {
			return nil, err
		}
	}
	if options.Files["config.xml"] != "" {
		args = append(args, "--config-file="+filepath.Join(server.Dir, "config.xml"))
	}
	// The server lives as long as its query does.
	args = append(args, "--query="+listen+"SELECT sleep(1) FROM system.numbers SETTINGS max_block_size=1, max_threads=1 FORMAT Null")
	server.command = func() *exec.Cmd {
		cmd := exec.Command(self, args...)
		cmd.Env = append(os.Environ(), chdbHostVariable+"="+library)
		if options.Replica {
			cmd.Env = append(cmd.Env, chdbReplicaVariable+"=1")
		}
		return cmd
	}
	server.ready = func(ctx context.Context) error {
		client, err := ch.Dial(ctx, ch.Options{Address: server.Addr})
		if err != nil {
			return err
		}
		return client.Close()
	}
	return clickhouse, server.firstStart(ctx)
}

func installChDB(ctx context.Context) (string, error) {
	platform := map[string]string{
		"linux/amd64": "linux-x64-gnu", "linux/arm64": "linux-arm64-gnu",
		"darwin/amd64": "darwin-x64", "darwin/arm64": "darwin-arm64",
	}[runtime.GOOS+"/"+runtime.GOARCH]
	if platform == "" {
		return "", fmt.Errorf("chDB has no build for %s/%s", runtime.GOOS, runtime.GOARCH)
	}
	dir, err := cached("chdb-"+chdbVersion, func(dir string) error {
		if err := run(ctx, dir, "npm", "pack", "@chdb/lib-"+platform+"@"+chdbVersion); err != nil {
			return err
		}
		archive := filepath.Join(dir, "chdb-lib-"+platform+"-"+chdbVersion+".tgz")
		defer os.Remove(archive)
		return run(ctx, dir, "tar", "-xzf", archive, "--strip-components=1")
	})
	return filepath.Join(dir, "libchdb.so"), err
}
