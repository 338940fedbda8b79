// Package devserver runs real ClickHouse, Kafka and Redis servers for the tests, the demo and the
// benchmark, on free loopback ports and in temporary folders. None of it is linked into downspout.
package devserver

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"time"
)

const startTimeout = 2 * time.Minute

// A Server is a child process with a port and a folder, both of which outlast a restart.
type Server struct {
	Addr string // host:port
	Dir  string

	name    string
	command func() *exec.Cmd
	ready   func(context.Context) error
	cmd     *exec.Cmd
	exited  chan struct{}
}

func newServer(name string) (*Server, error) {
	dir, err := os.MkdirTemp("", "downspout-"+name+"-")
	server := &Server{name: name, Dir: dir, Addr: FreeAddr()}
	server.ready = func(ctx context.Context) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", server.Addr)
		if err != nil {
			return err
		}
		return conn.Close()
	}
	return server, err
}

// FreeAddr returns an unused loopback address. Its port lies below the range that outgoing connections
// draw from, so that none takes it while a server restarts.
func FreeAddr() string {
	for {
		addr := net.JoinHostPort("127.0.0.1", strconv.Itoa(12000+rand.N(20000)))
		if listener, err := net.Listen("tcp", addr); err == nil {
			_ = listener.Close()
			return addr
		}
	}
}

// Port returns the port of a host:port address.
func Port(addr string) string {
	_, port, _ := net.SplitHostPort(addr)
	return port
}

// firstStart starts a new server, and removes its folder if that fails.
func (s *Server) firstStart(ctx context.Context) error {
	err := s.Start(ctx)
	if err != nil {
		s.Close()
	}
	return err
}

// Start runs the server on the data it has, and waits until it answers.
func (s *Server) Start(ctx context.Context) error {
	logPath := filepath.Join(s.Dir, "server.log")
	log, err := os.Create(logPath)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd, exited := s.command(), make(chan struct{})
	cmd.Dir, cmd.Stdout, cmd.Stderr = s.Dir, log, log
	DieWithParent(cmd)
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("start %s: %w", s.name, err)
	}
	s.cmd, s.exited = cmd, exited
	go func() {
		_ = cmd.Wait() // It ends by being killed.
		close(exited)
	}()

	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for {
		if err = s.ready(ctx); err == nil {
			return nil
		}
		select {
		case <-time.After(25 * time.Millisecond):
			continue
		case <-exited:
			err = errors.New("it exited")
		case <-ctx.Done():
		}
		output, _ := os.ReadFile(logPath)
		return fmt.Errorf("%s did not start: %w\n%s", s.name, err, output[max(0, len(output)-4000):])
	}
}

// PID returns the id of the running process.
func (s *Server) PID() int { return s.cmd.Process.Pid }

// Freeze stops the process without closing its connections, until Thaw.
func (s *Server) Freeze() { _ = s.cmd.Process.Signal(syscall.SIGSTOP) }

// Thaw undoes Freeze.
func (s *Server) Thaw() { _ = s.cmd.Process.Signal(syscall.SIGCONT) }

// Kill ends the process as kill -9 does, and keeps its data.
func (s *Server) Kill() {
	if s.cmd != nil {
		_ = s.cmd.Process.Kill()
		<-s.exited
	}
}

// Close kills the server and removes its data.
func (s *Server) Close() {
	s.Kill()
	_ = os.RemoveAll(s.Dir)
}
