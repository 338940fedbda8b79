package chaos

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"syscall"
	"time"

	"github.com/downspout-go/downspout/internal/dev/rig"
	"github.com/downspout-go/downspout/internal/outage"
)

// A FleetFault strikes a Fleet. Copies that it leaves missing are replaced by new ones, which join.
type FleetFault struct {
	Name   string
	inject func(*Fleet, context.Context) error
}

// FleetFaults are all the kinds.
var FleetFaults = []FleetFault{
	{"join-and-leave", (*Fleet).joinAndLeave},
	{"die", (*Fleet).die},
	{"freeze-before-insert", (*Fleet).freezeBeforeInsert},
	{"change-workers", (*Fleet).changeWorkers},
	{"kill-and-restart", (*Fleet).killAndRestart},
	{"freeze", (*Fleet).freeze},
	{"all-die", (*Fleet).allDie},
	{"s3-restarted", (*Fleet).restartS3},
	{"kafka-restarted", (*Fleet).restartKafka},
}

// victim returns a copy that reads requests.
func (f *Fleet) victim() *rig.Copy {
	for _, i := range f.random.Perm(len(f.copies.Copies)) {
		if running, _ := f.copies.Copies[i].Workers(); len(running) > 1 || len(running) == 1 && running[0] != "4" {
			return f.copies.Copies[i]
		}
	}
	return f.copies.Copies[0]
}

// joinAndLeave adds a fourth copy, and stops two.
func (f *Fleet) joinAndLeave(ctx context.Context) error {
	err := f.add()
	for i := 0; i < 2 && err == nil; i++ {
		if err = f.copies.Settle(ctx); err == nil {
			leaver := f.victim()
			f.copies.Remove(leaver)
			err = leaver.Stop(ctx)
		}
	}
	if err != nil {
		return err
	}
	return f.copies.Settle(ctx)
}

func (f *Fleet) die(ctx context.Context) error {
	return f.takeOver(ctx, f.victim(), syscall.SIGKILL)
}

// takeOver silences a copy, and times how long its workers are out of action.
func (f *Fleet) takeOver(ctx context.Context, c *rig.Copy, signal syscall.Signal) error {
	f.cleanups = append(f.cleanups, c.Kill)
	f.copies.Remove(c)
	c.Signal(signal)
	start := time.Now()
	err := f.copies.Settle(ctx)
	f.takeovers = append(f.takeovers, time.Since(start))
	return err
}

func (f *Fleet) wake(c *rig.Copy) {
	c.Signal(syscall.SIGCONT)
	f.copies.Copies = append(f.copies.Copies, c)
}

func (f *Fleet) freeze(ctx context.Context) error {
	sleeper := f.victim()
	defer f.wake(sleeper)
	return errors.Join(f.takeOver(ctx, sleeper, syscall.SIGSTOP), f.linger(ctx, 2*time.Second))
}

// freezeBeforeInsert slows a copy's link, so that it is past its last look at the fence and waiting to send
// a batch's rows. It wakes once its successor has delivered them.
func (f *Fleet) freezeBeforeInsert(ctx context.Context) error {
	const resent = `delivering the batches saved by the last run`
	sleeper := f.victim()
	resends := func() (count int) {
		for _, c := range f.copies.Copies {
			if c != sleeper {
				count += strings.Count(c.Log(), resent)
			}
		}
		return count
	}
	link, before := f.dbLinks[sleeper.Name], resends()
	if err := f.catchUp(ctx); err != nil {
		return err
	}
	link.SetDelay(2 * time.Second)
	defer f.wake(sleeper)
	if err := errors.Join(outage.Sleep(ctx, 2*time.Second), f.takeOver(ctx, sleeper, syscall.SIGSTOP)); err != nil {
		return err
	}
	if link.SetDelay(0); resends() == before {
		fmt.Fprintln(f.Progress, "the frozen copy had no batch waiting")
	}
	return f.catchUp(ctx)
}

func (f *Fleet) catchUp(ctx context.Context) error {
	rows := int(f.published.Load())
	return f.copies.Await(ctx, 200*time.Millisecond, func() error {
		return f.db.Holds(ctx, fmt.Sprintf("(SELECT DISTINCT id FROM logs WHERE id < %d)", rows), rows)
	})
}

func (f *Fleet) changeWorkers(ctx context.Context) error {
	f.copies.Workers = (f.copies.Workers+f.random.IntN(4))%5 + 1 // Any other from 1 to 5.
	fmt.Fprintln(f.Progress, "workers:", f.copies.Workers)
	return f.copies.Stop(ctx)
}

func (f *Fleet) killAndRestart(context.Context) error {
	c := f.victim()
	c.Kill()
	f.copies.Remove(c)
	_, err := f.copies.Restart(c)
	return err
}

func (f *Fleet) allDie(context.Context) error {
	f.copies.Kill()
	return nil
}

func (f *Fleet) restartS3(ctx context.Context) error {
	f.s3.Kill()
	return errors.Join(f.linger(ctx, 2*time.Second), f.s3.Start(ctx), f.catchUp(ctx))
}

func (f *Fleet) restartKafka(ctx context.Context) error {
	if f.kafka == nil {
		return errors.New("the broker is not the suite's own")
	}
	f.kafka.Kill()
	return errors.Join(f.kafka.Start(ctx), f.catchUp(ctx))
}
