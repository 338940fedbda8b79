package rig

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

// A Fleet is copies of one service that share their state. Each has a folder of its own, as if on its own machine.
type Fleet struct {
	Service *Service
	Workers int
	Args    []string
	// Copies are those that are running.
	Copies []*Copy

	started int
}

// A Copy is one process of a Fleet.
type Copy struct {
	*Process
	Name    string
	logFrom int
}

// Add starts a copy on a new machine, with further environment variables.
func (f *Fleet) Add(env ...string) (*Copy, error) {
	f.started++
	service := *f.Service
	service.Dir, service.Env = filepath.Join(service.Dir, "copy-"+strconv.Itoa(f.started)), slices.Concat(service.Env, env)
	if err := os.Mkdir(service.Dir, 0o700); err != nil {
		return nil, err
	}
	return f.start(&service)
}

// Restart starts a copy that has ended again, on its own machine.
func (f *Fleet) Restart(c *Copy) (*Copy, error) { return f.start(c.service) }

func (f *Fleet) start(service *Service) (c *Copy, err error) {
	c = &Copy{Name: filepath.Base(service.Dir), logFrom: len(service.Log())}
	if c.Process, err = service.Start(append(Set("workers="+strconv.Itoa(f.Workers)), f.Args...)...); err == nil {
		f.Copies = append(f.Copies, c)
	}
	return c, err
}

// Remove stops counting on a copy.
func (f *Fleet) Remove(c *Copy) {
	f.Copies = slices.DeleteFunc(slices.Clone(f.Copies), func(other *Copy) bool { return other == c })
}

// Stop stops all copies at once.
func (f *Fleet) Stop(ctx context.Context) error {
	var stops errgroup.Group
	for _, c := range f.Copies {
		stops.Go(func() error { return c.Stop(ctx) })
	}
	f.Copies = nil
	return stops.Wait()
}

// Kill kills all copies.
func (f *Fleet) Kill() {
	for _, c := range f.Copies {
		c.Kill()
	}
	f.Copies = nil
}

// Await is the package's Await, but gives up at once when a copy exits.
func (f *Fleet) Await(ctx context.Context, every time.Duration, check func() error) error {
	var gone error
	err := Await(ctx, every, func() error {
		for _, c := range f.Copies {
			if gone = c.Alive(); gone != nil {
				return nil
			}
		}
		return check()
	})
	for _, c := range f.Copies {
		err = c.service.Explain(err)
	}
	return errors.Join(gone, err)
}

// Settle waits until every worker is running in one copy, and the copies have even shares.
func (f *Fleet) Settle(ctx context.Context) error {
	return f.Await(ctx, 50*time.Millisecond, func() error {
		var all []string
		for _, c := range f.Copies {
			running, joined := c.Workers()
			if all = append(all, running...); !joined || len(running) < f.Workers/len(f.Copies) || (len(running)-1)*len(f.Copies) >= f.Workers {
				return fmt.Errorf("%s runs workers %v of %d", c.Name, running, f.Workers)
			}
		}
		if slices.Sort(all); len(all) != f.Workers || len(slices.Compact(slices.Clone(all))) != f.Workers {
			return fmt.Errorf("the copies run workers %v of %d", all, f.Workers)
		}
		return nil
	})
}

// Log returns what this run of the copy has printed.
func (c *Copy) Log() string { return c.service.Log()[c.logFrom:] }

var workerEvent = regexp.MustCompile(`msg="given workers" given="?\[([\d ]*)|msg="standing by|msg=running worker=(\d+)|taken over a worker" worker=(\d+)`)

// Workers returns those that the copy is running, by its log, and whether it has met the others yet.
func (c *Copy) Workers() (running []string, joined bool) {
	var given []string
	for _, event := range workerEvent.FindAllStringSubmatch(c.Log(), -1) {
		started, lost := event[2], event[3]
		if started == "" && lost == "" {
			given, joined = strings.Fields(event[1]), true
		} else if started != "" && !slices.Contains(running, started) {
			running = append(running, started)
		}
		running = slices.DeleteFunc(running, func(worker string) bool { return worker == lost || !slices.Contains(given, worker) })
	}
	return running, joined
}

// BytesRead returns what the running copy has read from its sockets and files, or 0 if that is not known.
func (c *Copy) BytesRead() (bytes int64) {
	counts, _ := os.ReadFile(fmt.Sprintf("/proc/%d/io", c.cmd.Process.Pid))
	_, _ = fmt.Sscanf(string(counts), "rchar: %d", &bytes)
	return bytes
}
