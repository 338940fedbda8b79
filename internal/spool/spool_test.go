package spool

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/downspout-go/downspout/internal/dev/disktest"
	"github.com/downspout-go/downspout/internal/disk"
)

const dir = "spool"

func open(t testing.TB, fsys disk.FS, limit int64, saved Checkpoint) *Spool {
	t.Helper()
	s, err := Open(fsys, dir, limit, saved)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func batchOf(at time.Duration, payloads ...string) *Batch {
	batch := new(Batch)
	for _, payload := range payloads {
		batch.Add(Message, int64(at), []byte("logs"), []byte(payload))
	}
	return batch
}

func write(t testing.TB, s *Spool, payloads ...string) {
	t.Helper()
	if err := s.Write(batchOf(1, payloads...)); err != nil {
		t.Fatal(err)
	}
}

// read returns the messages from position on, and how many damaged stretches lie among them.
func read(t testing.TB, s *Spool, position int64) (payloads []string, damaged int) {
	t.Helper()
	cursor := s.Cursor(position)
	defer cursor.Close()
	for {
		record, err := cursor.Next()
		switch {
		case err != nil:
			t.Fatal(err)
		case record == nil:
			return payloads, damaged
		case record.Kind == Damage:
			damaged++
		case record.Kind == Message:
			payloads = append(payloads, string(record.Payload))
		}
	}
}

func numbered(from, to int) []string {
	var payloads []string
	for i := from; i < to; i++ {
		payloads = append(payloads, fmt.Sprintf("%04d%s", i, strings.Repeat("x", i%40)))
	}
	return payloads
}

func expect(t testing.TB, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("got  %.60q\nwant %.60q", got, want)
	}
}

func TestRecordsOfAnySizeComeBack(t *testing.T) {
	s, random := open(t, disktest.New(), 64<<20, Checkpoint{}), rand.New(rand.NewPCG(1, 1))
	want := []string{"", strings.Repeat("a", 4<<20), strings.Repeat("b", readSize-headerSize-4), strings.Repeat("c", 4<<20)}
	for range 500 {
		want = append(want, strings.Repeat("d", random.IntN(3000)))
	}
	for some := range slices.Chunk(want, 3) {
		write(t, s, some...)
	}
	got, damaged := read(t, s, 0)
	if expect(t, got, want...); damaged > 0 {
		t.Errorf("%d damaged", damaged)
	}
}

// A reader checkpoints and releases behind a writer, and the machine dies at each step in turn.
func TestCrashAtEveryStep(t *testing.T) {
	const limit, total = 4000, 120
	all := numbered(0, total)
	for step, finished := 1, false; !finished; step++ {
		for seed := range uint64(8) {
			fsys := disktest.New()
			fsys.CrashAt(step)
			s := open(t, fsys, limit, Checkpoint{})
			var saved Checkpoint
			var written, synced, counted int
			err := func() error {
				for written < total {
					if err := s.Write(batchOf(1, all[written:written+4]...)); err != nil {
						return err
					}
					if written += 4; written%28 == 0 {
						if err := s.Sync(); err != nil {
							return err
						}
						synced = written
					}
					if written%20 == 0 {
						saved, counted = Checkpoint{s.ID(), s.End()}, written
						if err := s.Release(saved.Position); err != nil {
							return err
						}
					}
				}
				return s.Close(5)
			}()
			if finished = err == nil; !finished && !errors.Is(err, disktest.ErrCrashed) {
				t.Fatal(err)
			}

			s = open(t, fsys.Reboot(rand.New(rand.NewPCG(seed, uint64(step)))), 1<<20, saved)
			position, _ := s.Resume(saved)
			write(t, s, "new")
			got, _ := read(t, s, position)
			// What was synced is all there, nothing checkpointed repeats, and nothing new is skipped.
			sure := max(synced-counted, 0)
			if len(got) <= sure || got[len(got)-1] != "new" {
				t.Fatalf("step %d, seed %d: %d synced, %d counted, got %q", step, seed, synced, counted, got)
			}
			expect(t, got[:sure], all[counted:][:sure]...)
			previous := counted + sure - 1
			for _, payload := range got[sure : len(got)-1] {
				index := slices.Index(all, payload)
				if index <= previous {
					t.Fatalf("step %d, seed %d: %q is repeated or was never written", step, seed, payload)
				}
				previous = index
			}
		}
	}
}

func TestDamageCostsOneRecord(t *testing.T) {
	all, fsys := numbered(0, 6), disktest.New()
	s := open(t, fsys, 1<<20, Checkpoint{})
	var owners []int
	for i, payload := range all {
		for write(t, s, payload); len(owners) < int(s.End()); {
			owners = append(owners, i)
		}
	}
	path := s.segments[0].path
	intact, _ := disk.ReadFile(fsys, path)
	for at, owner := range owners {
		for bit := range 8 {
			broken := slices.Clone(intact)
			broken[at] ^= 1 << bit
			if err := disk.WriteFile(fsys, path, broken); err != nil {
				t.Fatal(err)
			}
			got, damaged := read(t, s, 0)
			if expect(t, got, slices.Delete(slices.Clone(all), owner, owner+1)...); damaged != 1 {
				t.Fatalf("byte %d: %d damaged stretches", at, damaged)
			}
		}
	}
}

func TestMissingSegmentIsReported(t *testing.T) {
	fsys := disktest.New()
	s := open(t, fsys, 200, Checkpoint{})
	for _, payload := range []string{"a", "b", "c"} {
		write(t, s, payload)
	}
	if err := fsys.Remove(s.segments[1].path); err != nil {
		t.Fatal(err)
	}
	got, damaged := read(t, open(t, fsys, 200, Checkpoint{}), 0)
	if expect(t, got, "a", "c"); damaged != 1 {
		t.Errorf("%d damaged stretches", damaged)
	}
}

func TestSpoolAndCheckpointApart(t *testing.T) {
	fsys := disktest.New()
	s := open(t, fsys, 200, Checkpoint{})
	write(t, s, "a")
	write(t, s, "b")
	if err := s.Release(29); err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct {
		fsys    disk.FS
		saved   Checkpoint
		warning string
		want    []string
	}{
		"no checkpoint":      {fsys, Checkpoint{}, "no checkpoint", []string{"b"}},
		"another's":          {fsys, Checkpoint{"other", 1000}, "no checkpoint", []string{"b"}},
		"an older one":       {fsys, Checkpoint{s.ID(), 0}, "starts after", []string{"b"}},
		"past the lost tail": {fsys, Checkpoint{s.ID(), 1000}, "", nil},
		"no spool":           {disktest.New(), Checkpoint{s.ID(), 1000}, "spool is missing", nil},
	} {
		s := open(t, c.fsys, 200, c.saved)
		position, warning := s.Resume(c.saved)
		if !strings.Contains(warning, c.warning) || (warning == "") != (c.warning == "") {
			t.Errorf("%s: warned %q", name, warning)
		}
		if got, _ := read(t, s, position); !slices.Equal(got, c.want) || c.want == nil && s.End() != 1000 {
			t.Errorf("%s: read %q, and writes at %d", name, got, s.End())
		}
	}
}

func TestCloseLeavesOnlyAMark(t *testing.T) {
	fsys := disktest.New()
	s := open(t, fsys, 1<<20, Checkpoint{})
	write(t, s, "a", "b")
	if err := errors.Join(s.Release(s.End()), s.Close(7)); err != nil {
		t.Fatal(err)
	}
	s = open(t, fsys, 1<<20, Checkpoint{})
	if heard, err := s.LastHeard(); err != nil || heard != 7 || s.Size() != headerSize {
		t.Errorf("heard at %v (%v), with %d bytes", heard, err, s.Size())
	}
}

type events struct{ lines []string }

func (*events) Wrote()       {}
func (*events) Synced(error) {}
func (e *events) Dropped(messages int64, _ error, first bool) {
	e.lines = append(e.lines, fmt.Sprint("dropped ", messages, first))
}
func (*events) Restored(error)     {}
func (*events) Panicked(err error) { panic(err) }

func (e *events) Resumed(messages int64, _, _ time.Time) {
	e.lines = append(e.lines, fmt.Sprint("resumed ", messages))
}

func TestWriterDropsWhileThereIsNoRoom(t *testing.T) {
	for _, fault := range []string{"limit", "disk", "reserve"} {
		fsys, seen := disktest.New(), new(events)
		s := open(t, fsys, map[string]int64{"limit": 100, "disk": 1 << 20, "reserve": 1 << 20}[fault], Checkpoint{})
		if fault == "reserve" {
			s.free = func() int64 { return 70 }
		}
		w := NewWriter(s, seen)
		add := func(at time.Duration, payloads ...string) { w.Add(batchOf(at, payloads...)); w.Flush() }
		add(0, "a", "b", "c")
		position := s.End()
		fsys.SetFull(fault == "disk")
		add(time.Second, "lost", "lost")
		add(time.Second, "lost")
		got, _ := read(t, s, 0)
		expect(t, got, "a", "b", "c")

		fsys.SetFull(false)
		if err := s.Release(position); err != nil {
			t.Fatal(err)
		}
		add(2*time.Second, "d")
		expect(t, seen.lines, "dropped 2 true", "dropped 1 false")
		add(time.Minute, "e")
		expect(t, seen.lines[2:], "resumed 3")
		w.Close()
		cursor := s.Cursor(position)
		if record, err := cursor.Next(); err != nil || record.Kind != Break {
			t.Errorf("%s: the break is not marked: %+v, %v", fault, record, err)
		}
		cursor.Close()
		got, damaged := read(t, open(t, fsys, 1<<20, Checkpoint{}), position)
		if expect(t, got, "d", "e"); damaged > 0 {
			t.Errorf("%s: %d damaged stretches", fault, damaged)
		}
	}
}

// The sample was written by the first release. It never changes.
func TestFormat1Opens(t *testing.T) {
	s, err := Open(disk.OS, "testdata/v1", 1<<20, Checkpoint{})
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	cursor := s.Cursor(1000)
	defer cursor.Close()
	for record, _ := cursor.Next(); record != nil; record, _ = cursor.Next() {
		got = append(got, fmt.Sprintf("%d %d %d %s %s", record.Position, record.Kind, record.Time, record.Channel, record.Payload))
	}
	expect(t, got, "1000 2 1  ", "1024 0 2 logs GET /", "1057 0 3 logs ", "1085 1 4 big "+strings.Repeat("x", 300), "1412 2 5  ")
}

func TestLaterFormatIsRefused(t *testing.T) {
	folder := t.TempDir()
	if err := os.WriteFile(filepath.Join(folder, "0000000000000000000-a.v2"), []byte("?"), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := Open(disk.OS, folder, 1<<20, Checkpoint{}); err == nil || !strings.Contains(err.Error(), "spool format 2") {
		t.Errorf("got %v", err)
	}
}

// Whatever lies between two records, both are read.
func FuzzCursor(f *testing.F) {
	f.Add([]byte("\x1d\x00\x00\x00 and then some bytes that are no record"))
	f.Fuzz(func(t *testing.T, junk []byte) {
		first, last, fsys := batchOf(1, "first"), batchOf(1, "last"), disktest.New()
		first.seal(0)
		last.seal(int64(len(first.bytes) + len(junk)))
		if err := disk.WriteFile(fsys, dir+"/0000000000000000000-a.v1", first.bytes, junk, last.bytes); err != nil {
			t.Fatal(err)
		}
		got, _ := read(t, open(t, fsys, 1<<20, Checkpoint{}), 0)
		expect(t, got, "first", "last")
	})
}

func TestLargeMessagesReuseTheirMemory(t *testing.T) {
	spool, err := Open(disk.OS, t.TempDir(), 1<<30, Checkpoint{})
	if err != nil {
		t.Fatal(err)
	}
	writer := NewWriter(spool, new(events))
	defer writer.Close()
	batch, message := new(Batch), make([]byte, 1<<20)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for range 40 {
		batch.Add(Message, 1, nil, message)
		batch = writer.Add(batch)
		writer.Flush()
	}
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 10<<20 {
		t.Errorf("40 MiB of messages allocated %d bytes", allocated)
	}
}
