package bench

import (
	"context"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"log/slog"
	"os"
	"runtime/debug"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/downspout-go/downspout/bolts/dedupe"
	"github.com/downspout-go/downspout/bolts/join"
	"github.com/downspout-go/downspout/bolts/window"
	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// The keys cases show how a bolt bears large state: ten million keys at the default number of rows, against
// a tenth of that. Each key comes twice, a pass apart, and then all of them expire at once while messages
// go on. Only the bolt and its checkpoints are timed, in this process, so no parser dilutes the ratio.
var (
	windowKeysCase = keysCase("keys-window", func(t *topology.Topology) *topology.Component {
		return t.Bolt("keyed", &window.Bolt{By: []string{"key"}, Size: time.Hour, Aggregates: []window.Aggregate{
			{Name: "requests", Function: "count"}, {Name: "total", Function: "sum", Field: "bytes"},
		}})
	})
	joinKeysCase = keysCase("keys-join", func(t *topology.Topology) *topology.Component {
		return t.Bolt("keyed", &join.Bolt{By: []string{"key"}, Kind: "inner", Match: "once", Within: time.Hour})
	})
	dedupeKeysCase = keysCase("keys-dedupe", func(t *topology.Topology) *topology.Component {
		return t.Bolt("keyed", &dedupe.Bolt{By: []string{"key"}, Within: time.Hour})
	})
)

func keysCase(name string, add func(*topology.Topology) *topology.Component) Case {
	return Case{Name: name, Alone: func(ctx context.Context, o Options) (string, error) {
		var report string
		var costs []float64
		for _, keys := range []int{max(o.Rows/3, 1), max(o.Rows/3, 1) * 10} {
			var samples []Sample
			var pause time.Duration
			for range o.Runs {
				sample, longest, err := runKeys(ctx, add, keys)
				if err != nil {
					return "", err
				}
				samples, pause = append(samples, sample), max(pause, longest)
			}
			costs = append(costs, perRow(median(samples, Sample.cpu), 2*keys))
			report += fmt.Sprintf("%s keys: %.2f µs of CPU a message, longest pause %d ms; ", humanize.Comma(int64(keys)), costs[len(costs)-1], pause.Milliseconds())
		}
		return report + fmt.Sprintf("ratio %.2f", costs[1]/costs[0]), nil
	}}
}

func runKeys(ctx context.Context, add func(*topology.Topology) *topology.Component, keys int) (sample Sample, pause time.Duration, err error) {
	dir, err := os.MkdirTemp("", "downspout-bench-")
	if err != nil {
		return sample, 0, err
	}
	defer os.RemoveAll(dir)
	source, topo := &keySource{keys: keys}, topology.New("keys")
	topo.Spout("source", source)
	add(topo).From("source").From("source.again")
	topo.Bolt("count", &keyCounter{&source.results}).From("keyed")
	run, err := engine.New(topo, engine.Options{State: dir, Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		return sample, 0, err
	}
	source.stateSize = func() int64 { return run.Meters()["keyed"]["state_bytes"] }
	debug.FreeOSMemory()
	began := ownCPU()
	if err = run.Run(ctx); err == nil && source.results.Load() != int64(keys) {
		err = fmt.Errorf("%d keys gave %d results", keys, source.results.Load())
	}
	return Sample{IngesterCPU: ownCPU() - began}, time.Duration(run.Meters()[""]["longest_pause_nanoseconds"]), err
}

func ownCPU() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // It fails only for a wrong argument.
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// A keySource emits each key on one stream, then again on another, and then messages of the next day with
// no key, until every key has given a result and has expired.
type keySource struct {
	keys, sent int
	results    atomic.Int64
	waits      int
	largest    int64
	stateSize  func() int64
}

func (s *keySource) Declare(d *topology.Declaration) error {
	fields := []tuple.Field{{Name: "time", Type: tuple.Time}, {Name: "key", Type: tuple.String}, {Name: "bytes", Type: tuple.Int}}
	d.Stream(topology.Default, fields...)
	d.Stream("again", fields...)
	return nil
}

func (s *keySource) Open(_ context.Context, task *topology.Task) (topology.Reader, error) {
	task.SetLag("", topology.Behind)
	return s, nil
}

func (s *keySource) Next(_ context.Context, out topology.SpoutOutput) error {
	const start, pause, patience = 1_700_000_000 / 3600 * 3600 * time.Second, 10 * time.Millisecond, 2 * time.Minute
	if s.sent == 2*s.keys {
		// A table gives its memory back once every key has gone, unless it has little.
		size := s.stateSize()
		s.largest = max(s.largest, size)
		gone := s.results.Load() >= int64(s.keys) && (size < s.largest*3/4 || size < 32<<20)
		s.waits++
		if gone || s.waits > int(patience/pause) {
			return topology.ErrDrained
		}
		time.Sleep(pause)
		appendKeyRow(out.Frame(topology.Default), start+24*time.Hour, nil)
		return nil
	}
	pass, stream := s.sent/s.keys, topology.Default
	if pass == 1 {
		stream = "again"
	}
	var number [8]byte
	var key [16]byte
	frame := out.Frame(stream)
	for end := min(s.sent+tuple.FrameRows, (pass+1)*s.keys); s.sent < end; s.sent++ {
		// The second pass goes in another order, as a large prime scatters it.
		n := uint64(s.sent) * uint64(1+pass*(1<<31-2)) % uint64(s.keys)
		binary.BigEndian.PutUint64(number[:], n*0x9e3779b97f4a7c15)
		hex.Encode(key[:], number[:])
		appendKeyRow(frame, start+time.Duration(s.sent*1000/s.keys)*time.Second, key[:])
	}
	out.SetPosition("", topology.Position{Offset: int64(s.sent)})
	return nil
}

func appendKeyRow(frame *tuple.Frame, at time.Duration, key []byte) {
	if frame.Column(0).AppendInt(int64(at)); key == nil {
		frame.Column(1).AppendNull()
	} else {
		frame.Column(1).AppendBytes(key)
	}
	if len(frame.Schema().Fields()) > 2 {
		frame.Column(2).AppendInt(512)
	}
	frame.EndRow(tuple.NoParent)
}

// A keyCounter counts the results that have a key.
type keyCounter struct{ results *atomic.Int64 }

func (c *keyCounter) Declare(*topology.Declaration) error { return nil }

func (c *keyCounter) Open(context.Context, *topology.Task) (topology.Executor, error) { return c, nil }

func (c *keyCounter) Execute(_ context.Context, in *tuple.Frame, _ topology.Output) error {
	count, keys := int64(0), in.Named("key")
	for row := range in.Len() {
		if !keys.IsNull(row) {
			count++
		}
	}
	c.results.Add(count)
	return nil
}
