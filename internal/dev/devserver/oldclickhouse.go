package devserver

import (
	"context"
	_ "embed"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// chdbWheels are the releases of chDB for Python that hold each older version of ClickHouse.
var chdbWheels = map[string]string{
	"24.5": "chdb==2.0.4",
	"24.8": "chdb==3.3.0",
	"25.8": "chdb==3.7.2",
	"26.3": "chdb-core==26.3.0",
}

//go:embed oldengine.py
var oldEngine string

// startOldClickHouse starts an engine that cannot listen itself. It runs in Python, and a front in this process
// gives it an HTTP port. So it has no native protocol and no users, and runs one statement at a time.
func startOldClickHouse(ctx context.Context, version string) (*ClickHouse, error) {
	wheel := chdbWheels[version]
	if wheel == "" {
		return nil, fmt.Errorf("no build of ClickHouse %s is known", version)
	}
	installed, err := cached(strings.Replace(wheel, "==", "-", 1), func(dir string) error {
		if err := run(ctx, dir, "python3", "-m", "venv", "."); err != nil {
			return err
		}
		python := filepath.Join(dir, "bin", "python")
		return run(ctx, dir, python, "-m", "pip", "install", "--quiet", "--no-deps", "--only-binary=:all:", wheel)
	})
	if err != nil {
		return nil, err
	}
	server, err := newServer("clickhouse")
	if err != nil {
		return nil, err
	}
	server.command = func() *exec.Cmd {
		return exec.Command(filepath.Join(installed, "bin", "python"), "-c", oldEngine, Port(server.Addr))
	}
	listener, err := net.Listen("tcp", FreeAddr())
	if err != nil {
		_ = os.Remove(server.Dir)
		return nil, err
	}
	clickhouse := &ClickHouse{Server: server, HTTPAddr: listener.Addr().String(), front: &http.Server{Handler: front{server}}}
	go func() { _ = clickhouse.front.Serve(listener) }() // It ends by being closed.
	if err := server.Start(ctx); err != nil {
		clickhouse.Close()
		return nil, err
	}
	return clickhouse, nil
}
