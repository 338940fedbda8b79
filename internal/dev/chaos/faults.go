package chaos

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/downspout-go/downspout/internal/dev/rig"
)

// A Fault breaks something, and mends it before it returns.
type Fault struct {
	Name   string
	weight int // the slow ones are rare
	inject step
}

type step func(context.Context, *stage) error

// Faults are all the kinds.
var Faults = slices.Concat(serverFaults, branchFaults, identityFaults)

var serverFaults = []Fault{
	{"kill", 10, steps(kill, restart)},
	{"kill-while-recovering", 4, steps(killRepeatedly, restart)},
	{"kill-and-retune", 8, steps(kill, retune, restart)},
	{"kill-and-change-zone", 2, steps(kill, changeZone, restart)},
	{"sigterm", 4, steps(terminate, restart)},
	{"sigterm-and-retune", 4, steps(terminate, retune, restart)},
	{"sigstop", 3, suspend},

	{"clickhouse-killed", 6, whileClickHouseIsDown(pause)},
	{"clickhouse-down-and-kill", 4, whileClickHouseIsDown(pause, kill, retune, restart)},
	{"clickhouse-down-and-sigterm", 1, whileClickHouseIsDown(pause, terminate, restart)},
	{"clickhouse-frozen", 3, whileClickHouseIsFrozen(pause)},
	{"clickhouse-frozen-and-kill", 4, whileClickHouseIsFrozen(pause, kill, retune, restart)},
	{"clickhouse-slow", 3, slowClickHouse},
	{"table-out-of-parts", 3, outOfParts("logs")},
	{"view-out-of-parts", 3, outOfParts("counts")},
	{"reply-cut", 6, cutReply},
	{"reply-cut-and-kill", 4, steps(cutReply, kill, retune, restart)},

	{"kafka-restarted", 1, restartKafka},
	{"pubsub-second-copy", 1, steps(catchUp, runSecondSubscriber)},
	{"spool-deleted", 1, steps(catchUp, deleteSpool)},
	{"redis-restarted", 4, steps(expectCut, restartRedis)},
	{"links-dropped", 4, steps(expectCut, dropLinks)},
	// No restart may come to the rescue: Downspout has to notice the silence itself.
	{"links-silent", 1, steps(catchUp, expectCut, silenceLinks, pause, catchUp)},
}

func steps(all ...step) step {
	return func(ctx context.Context, s *stage) error {
		for _, step := range all {
			if err := step(ctx, s); err != nil {
				return err
			}
		}
		return nil
	}
}

func pause(ctx context.Context, s *stage) error { return s.linger(ctx, time.Second) }

func catchUp(ctx context.Context, s *stage) error { return s.catchUp(ctx) }

func restart(_ context.Context, s *stage) error { return s.start() }

func retune(_ context.Context, s *stage) error {
	s.tuning = []string{
		fmt.Sprint("sinks.warehouse.batch.size=", []int{150, 400, 1000, 100_000}[s.random.IntN(4)]),
		fmt.Sprint("sinks.warehouse.parallelism=", 1+s.random.IntN(3)),
		fmt.Sprint("bolts.parse.parallelism=", 1+s.random.IntN(4)),
		fmt.Sprint("spouts.backbone.parallelism=", 1+s.random.IntN(partitions+1)),
		fmt.Sprint("spouts.edge.parallelism=", 1+s.random.IntN(2)),
	}
	return nil
}

func changeZone(_ context.Context, s *stage) error {
	zones := []string{"Pacific/Kiritimati", "Pacific/Pago_Pago", "Asia/Kathmandu", "Europe/Berlin"}
	s.service.Env = []string{"TZ=" + zones[s.random.IntN(len(zones))]}
	return nil
}

func expectCut(ctx context.Context, s *stage) error {
	return s.run.Await(ctx, pollInterval, func() error { return s.pubSubFlow.expectCut(s.service.SpoolEnd()) })
}

func kill(ctx context.Context, s *stage) error {
	if err := expectCut(ctx, s); err != nil {
		return err
	}
	s.run.Kill()
	return nil
}

// killRepeatedly strikes at any point of the start, with no wait for a subscription.
func killRepeatedly(ctx context.Context, s *stage) error {
	if err := kill(ctx, s); err != nil {
		return err
	}
	s.pubSubFlow.setCrashing(true)
	defer s.pubSubFlow.setCrashing(false)
	for range 3 {
		if err := errors.Join(s.start(), s.linger(ctx, 200*time.Millisecond)); err != nil {
			return err
		}
		s.run.Kill()
	}
	// The proxy may yet pass on a subscription from the dead process.
	return rig.Await(ctx, pollInterval, func() error {
		s.redisLink.Drop()
		return s.pubSubFlow.deserted(ctx)
	})
}

// terminate excuses nothing: a clean stop keeps every message that Redis has handed over.
func terminate(ctx context.Context, s *stage) error {
	before := s.pubSubFlow.published()
	if err := s.run.Await(ctx, pollInterval, func() error { return s.pubSubFlow.subscribed(before) }); err != nil {
		return err
	}
	return s.run.Stop(ctx)
}

// suspend makes time jump for the process, now and then past all of its timeouts.
func suspend(ctx context.Context, s *stage) error {
	s.run.Signal(syscall.SIGSTOP)
	defer s.run.Signal(syscall.SIGCONT)
	return s.linger(ctx, []time.Duration{time.Second, time.Second, 9 * time.Second}[s.random.IntN(3)])
}

func whileClickHouseIsDown(meanwhile ...step) step {
	return func(ctx context.Context, s *stage) error {
		s.db.Kill()
		if err := steps(meanwhile...)(ctx, s); err != nil {
			return err
		}
		return s.db.Start(ctx)
	}
}

// whileClickHouseIsFrozen leaves inserts in its sockets, which it then finds beside their repeats.
func whileClickHouseIsFrozen(meanwhile ...step) step {
	return func(ctx context.Context, s *stage) error {
		s.db.Freeze()
		defer s.db.Thaw()
		if err := steps(meanwhile...)(ctx, s); err != nil {
			return err
		}
		return s.linger(ctx, []time.Duration{time.Second / 2, time.Second / 2, 5 * time.Second}[s.random.IntN(3)])
	}
}

func slowClickHouse(ctx context.Context, s *stage) error {
	s.dbLink.SetDelay(time.Duration(20+s.random.IntN(200)) * time.Millisecond)
	defer s.dbLink.SetDelay(0)
	return s.linger(ctx, 2*time.Second)
}

// outOfParts has a table refuse inserts until it has done so. If that is the view's, they land in part.
func outOfParts(table string) step {
	return func(ctx context.Context, s *stage) error {
		const refusals = "SELECT sum(value) FROM system.errors WHERE name = 'TOO_MANY_PARTS'"
		before, err := s.db.Number(ctx, refusals)
		if err = errors.Join(err, s.db.Exec(ctx, "ALTER TABLE "+table+" MODIFY SETTING parts_to_throw_insert = 1")); err != nil {
			return err
		}
		err = s.run.Await(ctx, 3*pollInterval, func() error {
			now, err := s.db.Number(ctx, refusals)
			if err == nil && now == before {
				return errors.New("no insert has been refused")
			}
			return err
		})
		return errors.Join(err, s.db.Exec(ctx, "ALTER TABLE "+table+" RESET SETTING parts_to_throw_insert"))
	}
}

func cutReply(ctx context.Context, s *stage) error {
	const insertSize = 4 << 10 // more than any query
	before := s.dbLink.Cuts()
	s.dbLink.CutReply(insertSize)
	return s.run.Await(ctx, pollInterval, func() error {
		if s.dbLink.Cuts() == before {
			return errors.New("no insert has been sent")
		}
		return nil
	})
}

func restartKafka(ctx context.Context, s *stage) error {
	s.kafka.Kill()
	return s.kafka.Start(ctx)
}

func restartRedis(ctx context.Context, s *stage) error {
	s.redis.Kill()
	return errors.Join(s.linger(ctx, 300*time.Millisecond), s.redis.Start(ctx))
}

func dropLinks(_ context.Context, s *stage) error {
	s.dbLink.Drop()
	s.kafkaLink.Drop()
	s.redisLink.Drop()
	return nil
}

func silenceLinks(_ context.Context, s *stage) error {
	s.dbLink.Silence()
	s.kafkaLink.Silence()
	s.redisLink.Silence()
	return nil
}
