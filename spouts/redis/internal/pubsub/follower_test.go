package pubsub

import (
	"log/slog"
	"math/rand/v2"
	"slices"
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

// Two copies hear one flow, on channels that they have in part in common. After the place that the first one's tally
// gives it, the second has exactly those messages of the common channels that the first has not read.
func TestATallyFindsThePlaceAmongOtherChannels(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(3, 4))
	marker := &spool.Record{Kind: spool.Marker, Payload: []byte("1")}
	for range 2000 {
		read, stop := tally{}, random.Int64N(12)
		second := []*spool.Record{marker}
		for position := range int64(12) {
			channel := []string{"first", "both", "also both", "second"}[random.IntN(4)]
			record := &spool.Record{Position: position, Channel: []byte(channel)}
			if channel != "second" && position < stop {
				read = read.pass(record)
			}
			if channel != "first" {
				second = append(second, record)
			}
		}
		rest := slices.Concat(second, []*spool.Record{marker})
		found, known := parseTally(read.String()).locate(func() (next *spool.Record) {
			next, rest = rest[0], rest[1:]
			return next
		})
		for i, record := range second[1:] {
			skipped, wasRead := int64(i) < found.count, record.Position < stop
			if !known || skipped != wasRead && (skipped || string(record.Channel) != "second") {
				t.Fatalf("message %d on %s: the first copy stopped at %d, and the second skips %d", record.Position, record.Channel, stop, found.count)
			}
		}
	}
}
