package pubsub

import (
	"log/slog"
	"math/rand/v2"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/downspout-go/downspout/internal/spool"
	"github.com/downspout-go/downspout/topology"
)

type meterless struct{ topology.Host }

func (meterless) Meter(string) *atomic.Int64 { return new(atomic.Int64) }

// Two copies hear one flow, each with its own breaks and perhaps other topics. Wherever the first stops, the
// second emits nothing from before there, and misses nothing after unless it reports a gap or has a break.
func TestTakeoverNeverDoubles(t *testing.T) {
	t.Parallel()
	task := &topology.Task{Host: meterless{}, Dir: t.TempDir(), Log: slog.New(slog.DiscardHandler)}
	in, err := openIntake(Settings{URL: "redis://unused.invalid", Channels: []string{"logs"}}, task)
	if err != nil {
		t.Fatal(err)
	}
	defer in.Close()
	random, exact := rand.New(rand.NewPCG(8, 9)), 0
	hear := func(flow []bool, topics string) (records []*spool.Record) {
		for i := 0; i < len(flow); i++ {
			record := &spool.Record{Kind: spool.Message, Position: int64(i)}
			switch {
			case random.IntN(25) == 0:
				record.Kind = []spool.Kind{spool.Break, spool.Damage}[random.IntN(2)]
				i += random.IntN(10)
			case flow[i]:
				record.Kind, record.Channel, record.Payload = spool.Marker, []byte("server "+topics), []byte(strconv.Itoa(i+1))
			case topics == "odd" && i%2 == 0:
				continue
			}
			records = append(records, record)
		}
		return records
	}
	for range 5000 {
		flow := make([]bool, 60) // true is a marker
		for i := range flow {
			flow[i] = random.IntN(6) == 0
		}
		first, goal := hear(flow, []string{"all", "all", "odd"}[random.IntN(3)]), bookmark{Checkpoint: spool.Checkpoint{ID: "first"}}
		for _, record := range first[:1+random.IntN(len(first))] {
			goal.pass(record)
			goal.Position = record.Position
		}
		f := &follower{task: task, intake: in, seeking: true, goal: parseBookmark(goal.position())}
		for _, record := range hear(flow, "all") {
			was := f.seeking
			if !f.skips(record, 0) && record.Kind == spool.Message && record.Position <= goal.Position {
				t.Fatalf("message %d is doubled after %+v", record.Position, goal)
			}
			if was && f.at.is(goal.place) {
				if exact++; record.Position != goal.Position {
					t.Fatalf("took %d for %+v", record.Position, goal)
				}
			}
		}
	}
	if exact < 1000 {
		t.Errorf("only %d takeovers were exact", exact)
	}
}
