package devserver

import (
	"context"
	"os/exec"
)

// StartRedis starts the redis-server on the PATH, with default limits, no persistence, and further arguments.
func StartRedis(ctx context.Context, args ...string) (*Server, error) {
	server, err := newServer("redis")
	if err != nil {
		return nil, err
	}
	server.command = func() *exec.Cmd {
		return exec.Command("redis-server", append([]string{"--bind", "127.0.0.1", "--port", Port(server.Addr), "--save", ""}, args...)...)
	}
	return server, server.firstStart(ctx)
}
