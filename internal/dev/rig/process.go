// Package rig drives the downspout binary from outside, against real servers. The demo, the benchmark,
// the fault suite and the end-to-end tests stand on it.
package rig

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/downspout-go/downspout/internal/dev/devserver"
)

var spoolFile = regexp.MustCompile(`^\d+-\w+\.v\d+$`)

// Build compiles a main package of this module into dir, as make build does, and returns its path.
func Build(ctx context.Context, dir, main string) (string, error) {
	binary := filepath.Join(dir, filepath.Base(main))
	cmd := exec.CommandContext(ctx, "go", "build", "-trimpath", "-o", binary, "github.com/downspout-go/downspout/"+main)
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build %s: %w\n%s", main, err, output)
	}
	return binary, nil
}

// A Service is a config, and a folder that keeps the state and the log from one run to the next.
type Service struct {
	Binary string // an absolute path
	Dir    string
	Config string
	Env    []string
}

// Start begins downspout run, with further arguments. Its dashboard gets a free port.
func (s *Service) Start(args ...string) (*Process, error) {
	return s.Exec(slices.Concat([]string{"run", "-c", s.Config}, Set("http.listen="+devserver.FreeAddr()), args)...)
}

// Exec begins the binary with just these arguments.
func (s *Service) Exec(args ...string) (*Process, error) {
	log, err := os.OpenFile(s.logPath(), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd := s.command(args)
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &Process{service: s, cmd: cmd, exited: make(chan struct{})}
	go func() {
		p.err = cmd.Wait()
		close(p.exited)
	}()
	go p.watchMemory()
	return p, nil
}

// Command returns one of downspout's commands, on the service's config.
func (s *Service) Command(name string, args ...string) *exec.Cmd {
	return s.command(slices.Concat(strings.Fields(name), []string{"-c", s.Config}, args))
}

func (s *Service) command(args []string) *exec.Cmd {
	cmd := exec.Command(s.Binary, args...)
	cmd.Dir, cmd.Env = s.Dir, append(os.Environ(), s.Env...)
	devserver.DieWithParent(cmd)
	return cmd
}

func (s *Service) logPath() string { return filepath.Join(s.Dir, "downspout.log") }

// Log returns what all runs so far have printed.
func (s *Service) Log() string {
	log, _ := os.ReadFile(s.logPath()) // There is none before the first run.
	return string(log)
}

// SpoolEnd returns the last part of each of the spool's files, which hold messages as they came.
func (s *Service) SpoolEnd() []byte {
	var ends []byte
	_ = filepath.Walk(filepath.Join(s.Dir, "state"), func(path string, info fs.FileInfo, err error) error {
		if err != nil || !spoolFile.MatchString(info.Name()) {
			return nil // Files come and go.
		}
		if file, err := os.Open(path); err == nil {
			defer file.Close()
			end := make([]byte, min(info.Size(), 256<<10))
			n, _ := file.ReadAt(end, info.Size()-int64(len(end)))
			ends = append(ends, end[:n]...)
		}
		return nil
	})
	return ends
}

// Explain adds the end of the log to an error.
func (s *Service) Explain(err error) error {
	if err == nil {
		return nil
	}
	log := s.Log()
	return fmt.Errorf("%w\ndownspout's log ends:\n%s", err, log[max(0, len(log)-3000):])
}

// A Process is one run of a Service.
type Process struct {
	service *Service
	cmd     *exec.Cmd
	exited  chan struct{}
	err     error
	peak    atomic.Int64
}

// watchMemory polls, because the peak that the kernel reports at exit includes the parent's at the start.
func (p *Process) watchMemory() {
	for {
		select {
		case <-p.exited:
			return
		case <-time.After(20 * time.Millisecond):
			p.peak.Store(max(p.peak.Load(), PeakRSS(p.cmd.Process.Pid)))
		}
	}
}

// PID returns the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal sends a signal.
func (p *Process) Signal(signal syscall.Signal) { _ = p.cmd.Process.Signal(signal) }

// Kill ends the process as kill -9 does.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.exited
}

// Stop sends SIGTERM, and returns an error unless the process exits with status 0.
func (p *Process) Stop(ctx context.Context) error {
	if err := p.Alive(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	p.Signal(syscall.SIGTERM)
	return p.Wait(ctx)
}

// Wait returns an error unless the process exits with status 0. It kills the process when ctx ends.
func (p *Process) Wait(ctx context.Context) error {
	select {
	case <-p.exited:
		return p.service.Explain(p.err)
	case <-ctx.Done():
		p.Kill()
		return p.service.Explain(fmt.Errorf("downspout did not exit: %w", ctx.Err()))
	}
}

// Alive returns an error if the process has exited.
func (p *Process) Alive() error {
	select {
	case <-p.exited:
		return p.service.Explain(fmt.Errorf("downspout ended by itself, with %s", p.cmd.ProcessState))
	default:
		return nil
	}
}

// Await is the package's Await, but gives up at once when the process exits.
func (p *Process) Await(ctx context.Context, every time.Duration, check func() error) error {
	var gone error
	err := Await(ctx, every, func() error {
		if gone = p.Alive(); gone != nil {
			return nil
		}
		return check()
	})
	return errors.Join(gone, p.service.Explain(err))
}

// CPU returns the processor time of a process that has exited.
func (p *Process) CPU() time.Duration {
	return p.cmd.ProcessState.UserTime() + p.cmd.ProcessState.SystemTime()
}

// Written returns how many bytes a process that has exited wrote to disk. Files in memory, as on tmpfs, do not count.
func (p *Process) Written() int64 {
	const block = 512
	return p.cmd.ProcessState.SysUsage().(*syscall.Rusage).Oublock * block
}

// PeakRSS returns the most memory that the process has held, in bytes.
func (p *Process) PeakRSS() int64 { return p.peak.Load() }
