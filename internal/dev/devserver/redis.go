package devserver

import (
	"cmp"
	"context"
	"os"
	"os/exec"
)

// RedisVariable names a program to run in place of the redis-server on the PATH.
const RedisVariable = "DOWNSPOUT_TEST_REDIS_SERVER"

// RedisProgram returns the Redis server that tests use.
func RedisProgram() string { return cmp.Or(os.Getenv(RedisVariable), "redis-server") }

// InstallRedis returns the path of a version of conda-forge's redis-server or valkey-server.
func InstallRedis(ctx context.Context, program, version string) (string, error) {
	return fromConda(ctx, program, version, program)
}

// StartRedis starts the RedisProgram, with default limits, no persistence, and further arguments.
func StartRedis(ctx context.Context, args ...string) (*Server, error) {
	server, err := newServer("redis")
	if err != nil {
		return nil, err
	}
	args = append([]string{"--bind", "127.0.0.1", "--port", Port(server.Addr), "--save", ""}, args...)
	server.command = func() *exec.Cmd { return exec.Command(RedisProgram(), args...) }
	return server, server.firstStart(ctx)
}
