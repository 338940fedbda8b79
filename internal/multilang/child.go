package multilang

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/downspout-go/downspout/topology"
)

// A Child is one run of a program. One goroutine uses it.
type Child struct {
	log      *slog.Logger
	timeout  time.Duration
	kill     context.CancelFunc
	closing  atomic.Bool
	stderr   stderr
	messages chan *Message // closed once the process is gone
	fault    error         // why it is gone
	lastWord atomic.Value  // its latest complaint, as a string

	mu     sync.Mutex
	unsent []byte
	queued chan struct{}
}

// Start runs a program and greets it. Inputs has the names of the fields that it will be sent of each of the
// task's inputs. Wake is called when there is something to receive.
func Start(ctx context.Context, p *Program, task *topology.Task, inputs [][]string, wake func()) (*Child, error) {
	pidDir, err := os.MkdirTemp("", "downspout-pids-")
	if err != nil {
		return nil, err
	}
	life, kill := context.WithCancel(context.Background())
	c := &Child{log: task.Log, timeout: p.Timeout, kill: kill, messages: make(chan *Message, 256), queued: make(chan struct{}, 1)}
	cmd := exec.CommandContext(life, p.Command[0], p.Command[1:]...)
	c.stderr.Child = c
	cmd.Dir, cmd.Stderr, cmd.WaitDelay = p.Dir, &c.stderr, exitTimeout
	isolate(cmd)
	stdin, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	if err = errors.Join(inErr, outErr); err == nil {
		err = cmd.Start()
	}
	if err != nil {
		kill()
		return nil, errors.Join(err, os.Remove(pidDir))
	}
	context.AfterFunc(life, func() { _ = stdout.Close() }) // A process that it started may still have the pipe.
	go c.write(life, stdin)
	go func() {
		c.fault = c.read(cmd, stdout, wake)
		_ = os.RemoveAll(pidDir)
		close(c.messages)
		wake()
	}()
	c.SendJSON(p.handshake(task, inputs, pidDir))
	for {
		message, err := c.Await(ctx)
		if err != nil {
			c.Kill()
			return nil, err
		}
		if message.PID != nil {
			return c, nil
		}
	}
}

// exitTimeout is how long a program has to exit by itself.
const exitTimeout = 2 * time.Second

func (c *Child) read(cmd *exec.Cmd, stdout io.Reader, wake func()) error {
	lines := bufio.NewScanner(stdout)
	lines.Buffer(make([]byte, 64<<10), maxMessage)
	message, fault := readMessage(lines)
	for ; message != nil; message, fault = readMessage(lines) {
		c.report(message)
		c.messages <- message
		wake()
	}
	if fault != nil {
		c.kill()
	}
	defer c.kill()
	defer time.AfterFunc(exitTimeout, c.kill).Stop()
	_ = cmd.Wait() // The state says the same, and covers a clean exit too.
	if c.stderr.flush(len(c.stderr.partial)); fault != nil {
		return fault
	}
	if said, _ := c.lastWord.Load().(string); said != "" {
		return fmt.Errorf("the program ended (%s) after saying: %s", cmd.ProcessState, said)
	}
	return fmt.Errorf("the program ended (%s)", cmd.ProcessState)
}

var levels = []slog.Level{slog.LevelDebug, slog.LevelDebug, slog.LevelInfo, slog.LevelWarn, slog.LevelError}

func (c *Child) report(m *Message) {
	switch {
	case c.closing.Load(): // Storm's libraries take the end of their input for an error.
	case m.Command == "error":
		c.lastWord.Store(m.Summary())
		c.log.Error("the program reports an error", "text", m.Text)
	case m.Command == "log":
		level := slog.LevelInfo
		if m.Level != nil {
			level = levels[min(max(*m.Level, 0), len(levels)-1)]
		}
		c.log.Log(context.Background(), level, "the program logs", "text", m.Text)
	}
}

// stderr logs whole lines, which a program may write in pieces.
type stderr struct {
	*Child
	partial []byte
}

func (s *stderr) Write(p []byte) (int, error) {
	if s.partial = append(s.partial, p...); len(s.partial) > 64<<10 {
		s.flush(len(s.partial))
	}
	s.flush(bytes.LastIndexByte(s.partial, '\n') + 1)
	return len(p), nil
}

func (s *stderr) flush(size int) {
	if m := (Message{Text: strings.TrimSpace(string(s.partial[:size]))}); m.Text != "" && !s.closing.Load() {
		s.lastWord.Store(m.Summary())
		s.log.Warn("the program wrote to standard error", "text", m.Text)
	}
	s.partial = s.partial[size:]
}

// Send queues a message. It never blocks, since the program may not read until it has been read from.
func (c *Child) Send(message []byte) {
	c.mu.Lock()
	c.unsent = append(append(c.unsent, message...), "\nend\n"...)
	c.mu.Unlock()
	c.signal()
}

// SendJSON queues a value that JSON can hold.
func (c *Child) SendJSON(value any) {
	message, _ := json.Marshal(value)
	c.Send(message)
}

func (c *Child) signal() {
	select {
	case c.queued <- struct{}{}:
	default:
	}
}

func (c *Child) write(life context.Context, stdin io.WriteCloser) {
	defer stdin.Close()
	var sending []byte
	for last := false; !last; {
		select {
		case <-c.queued:
		case <-life.Done():
			return
		}
		last = c.closing.Load()
		c.mu.Lock()
		sending, c.unsent = c.unsent, sending[:0]
		c.mu.Unlock()
		if _, err := stdin.Write(sending); err != nil {
			return // The reader finds out why.
		}
	}
}

// Receive returns the next message, or nil if none comes in time. Its error is ctx's, or why the program is gone.
func (c *Child) Receive(ctx context.Context, patience time.Duration) (*Message, error) {
	var message *Message
	select {
	case message = <-c.messages:
	default:
		if patience <= 0 {
			return nil, nil
		}
		select {
		case message = <-c.messages:
		case <-time.After(patience):
			return nil, nil
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	if message == nil {
		return nil, c.fault
	}
	return message, nil
}

// Await returns the next message, for when one is due.
func (c *Child) Await(ctx context.Context) (*Message, error) {
	message, err := c.Receive(ctx, c.timeout)
	if message == nil && err == nil {
		err = fmt.Errorf("the program did not answer for %s", c.timeout)
	}
	return message, err
}

// Kill ends the program and the processes that it started.
func (c *Child) Kill() {
	c.kill()
	c.Close()
}

// Close ends the program's input after what has been sent, and kills it if it does not exit.
func (c *Child) Close() {
	c.closing.Store(true)
	c.signal()
	defer time.AfterFunc(exitTimeout, c.kill).Stop()
	for open := true; open; {
		_, open = <-c.messages
	}
}
