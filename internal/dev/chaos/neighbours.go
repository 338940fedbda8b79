package chaos

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"
	"go.yaml.in/yaml/v3"

	"github.com/downspout-go/downspout/internal/dev/rig"
)

// Some faults need a pipeline of another shape than the one under test. Those run beside it, each from a key
// of its own in the lookups' Redis into a table of its own, and are checked as soon as they are over.
type neighbourhood struct {
	*stage
	key    string // of the channel, stream or list; and the table's name
	config []byte // it has no name
	runs   []*rig.Process

	stopSending func() (sent int, err error)
}

// A redisSource is a kind of Redis spout, and the command that sends it a message.
type redisSource struct {
	spout, keys string
	command     func(key, message string) []any
}

var (
	aChannel = redisSource{"redis_pubsub", "channels", func(key, message string) []any { return []any{"PUBLISH", key, message} }}
	aList    = redisSource{"redis_list", "lists", func(key, message string) []any { return []any{"RPUSH", key, message} }}
)

// inNeighbourhood starts a pipeline, and sends it numbered messages while the scene plays. Each must then be stored once.
func inNeighbourhood(source redisSource, shared bool, scene func(context.Context, *neighbourhood, *rig.Service) error) step {
	return func(ctx context.Context, s *stage) error {
		s.neighbourhoods++
		n := &neighbourhood{stage: s, key: fmt.Sprint("neighbour_", s.neighbourhoods)}
		defer n.close()
		first, err := n.open(ctx, source, shared)
		if err == nil {
			err = n.launch(ctx, first, "msg=running")
		}
		if err == nil && source.spout == aChannel.spout {
			err = awaitLogged(ctx, n.runs[0], first, 0, "msg=subscribed")
		}
		if err != nil {
			return err
		}
		n.send(ctx, source)
		if err := scene(ctx, n, first); err != nil {
			return err
		}
		return n.verify(ctx)
	}
}

func (n *neighbourhood) open(ctx context.Context, source redisSource, shared bool) (_ *rig.Service, err error) {
	config := rig.Options{
		"state":  "state",
		"local":  "local",
		"spouts": rig.Options{"edge": rig.Options{"type": source.spout, "url": "redis://" + n.lookupRedis.Addr, source.keys: n.key}},
		"bolts":  rig.Options{"parse": rig.Options{"type": "parse", "input": "edge", "format": "json"}},
		"sinks":  rig.Options{"warehouse": rig.Options{"type": "clickhouse", "input": "parse", "url": n.db.URL(), "table": n.key}},
	}
	if shared {
		config["state"] = "file://" + filepath.Join(n.Dir, n.key)
	}
	if n.config, err = yaml.Marshal(config); err != nil {
		return nil, err
	}
	if err := n.db.Exec(ctx, fmt.Sprintf(idTable, n.key)); err != nil {
		return nil, err
	}
	return n.newNeighbour(n.key+"-", n.config)
}

func (n *neighbourhood) close() {
	if n.stopSending != nil {
		_, _ = n.stopSending()
	}
	for _, run := range n.runs {
		run.Kill()
	}
}

// launch starts a service, and waits for its log to say something.
func (n *neighbourhood) launch(ctx context.Context, service *rig.Service, until string) error {
	run, err := service.Start()
	if err != nil {
		return err
	}
	n.runs = append(n.runs, run)
	return awaitLogged(ctx, run, service, 0, until)
}

func (n *neighbourhood) send(ctx context.Context, source redisSource) {
	client := redis.NewClient(&redis.Options{Addr: n.lookupRedis.Addr, MaxRetries: -1, ReadTimeout: rig.Patience})
	stop, result, sent := make(chan struct{}), make(chan error, 1), 0
	go func() {
		result <- repeat(ctx, stop, func(ctx context.Context) error {
			sent++
			return client.Do(ctx, source.command(n.key, fmt.Sprintf(`{"id":%d}`, sent))...).Err()
		})
	}()
	n.stopSending = sync.OnceValues(func() (int, error) {
		close(stop)
		err := errors.Join(<-result, client.Close())
		return sent, err
	})
}

// verify waits for all that was sent, and stops the processes that are left, the latest first.
func (n *neighbourhood) verify(ctx context.Context) error {
	sent, err := n.stopSending()
	if err != nil {
		return err
	}
	err = n.runs[0].Await(ctx, 5*pollInterval, func() error { return n.db.Holds(ctx, "(SELECT DISTINCT id FROM "+n.key+")", sent) })
	for _, run := range slices.Backward(n.runs) {
		err = errors.Join(err, run.Stop(ctx))
	}
	if err != nil {
		return err
	}
	rows, err := n.db.Number(ctx, "SELECT count() FROM "+n.key)
	if err == nil && rows != sent {
		return fmt.Errorf("%s has %d rows, of %d messages", n.key, rows, sent)
	}
	return err
}

// clone copies a running service's disk at one moment, as a snapshot of its machine would, and starts the copy.
func (n *neighbourhood) clone(ctx context.Context, original *rig.Service, folder, until string) error {
	clone, err := n.newNeighbour(n.key+"-clone-", n.config)
	if err == nil {
		err = n.runs[0].Await(ctx, 5*pollInterval, func() error { return n.db.Holds(ctx, n.key, 1) })
	}
	if err = errors.Join(err, n.linger(ctx, time.Second)); err != nil {
		return err
	}
	n.runs[0].Signal(syscall.SIGSTOP)
	// A call that was under way at the signal may still rename a file.
	err = rig.Await(ctx, pollInterval, func() error {
		to := filepath.Join(clone.Dir, folder)
		return errors.Join(os.RemoveAll(to), os.CopyFS(to, os.DirFS(filepath.Join(original.Dir, folder))))
	})
	n.runs[0].Signal(syscall.SIGCONT)
	if err != nil {
		return err
	}
	return n.launch(ctx, clone, until)
}

func cloneWithState(ctx context.Context, n *neighbourhood, original *rig.Service) error {
	return n.clone(ctx, original, "state", "standing by")
}

// cloneWithLocal also has the clone take over, since the two spools have one id and hold other messages.
func cloneWithLocal(ctx context.Context, n *neighbourhood, original *rig.Service) error {
	if err := n.clone(ctx, original, "local", "in step"); err != nil {
		return err
	}
	if strings.Contains(original.Log(), "taken over") {
		return original.Explain(errors.New("the clone took the worker"))
	}
	leaver := n.runs[0]
	n.runs = n.runs[1:]
	return leaver.Stop(ctx)
}

// besideAStranger runs a second pipeline, which must not stand by for this one or trim its spool.
func besideAStranger(ctx context.Context, n *neighbourhood, _ *rig.Service) error {
	return inNeighbourhood(aChannel, true, func(ctx context.Context, stranger *neighbourhood, _ *rig.Service) error {
		return stranger.linger(ctx, 2*time.Second)
	})(ctx, n.stage)
}
