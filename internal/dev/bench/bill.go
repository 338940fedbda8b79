package bench

import (
	"context"
	"fmt"
	"iter"
	"math/rand/v2"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/downspout-go/downspout/internal/dev/rig"
	"github.com/downspout-go/downspout/internal/dev/workload"
)

// madeTable is the table that Downspout makes. The view logs shows it with the types that a Job verifies.
const madeTable = "made"

var billSettings = []string{"sinks.warehouse.table=" + madeTable, "sinks.warehouse.create=true", "sinks.warehouse.compression=lz4"}

// billCases measure all that a user pays: a table that Downspout makes, compressed inserts, and merges.
func billCases() []Case {
	changed := func(name string, maxRows int, change func(*workload.Event, *rand.Rand)) Case {
		return Case{Name: name, Source: kafka(4), Shape: workload.Text, Bill: true, MaxRows: maxRows, Job: func(b *bench) (Job, error) {
			events := b.changedEvents(change)
			return storing(linesOf(workload.Text, events), workload.Text.Columns, events), nil
		}}
	}
	cases := []Case{
		{Name: "bill", Source: kafka(4), Shape: workload.Text, Bill: true},
		changed("bill-distinct", 0, makeDistinct),
		changed("bill-strays", 300_000, makeStray),
	}
	dir := os.Getenv("DOWNSPOUT_SAMPLE_LOGS")
	if dir == "" {
		return cases
	}
	// Each real line is stored once, since repeats would flatter the table. So only the bytes mean much.
	for _, log := range [][2]string{{"apache-combined", "combined"}, {"nginx-main", "main"}} {
		shape := workload.Shape{Format: log[1], Columns: only("time", "remote_addr", "method", "uri", "status", "bytes", "referer", "user_agent")}
		cases = append(cases, Case{Name: "bill-" + log[0], Source: file, Shape: shape, Bill: true, Job: func(b *bench) (Job, error) {
			lines, events, err := readSample(b.Binary, filepath.Join(dir, log[0]+".log"), shape.Format)
			return storing(slices.Values(lines), shape.Columns, slices.Values(events)), err
		}})
	}
	return cases
}

// makeDistinct gives an event values that seldom repeat.
func makeDistinct(e *workload.Event, random *rand.Rand) {
	addr := random.Uint32()
	e.RemoteAddr = netip.AddrFrom4([4]byte{byte(addr >> 24), byte(addr >> 16), byte(addr >> 8), byte(addr)})
	e.URI = fmt.Sprintf("/products/%x?session=%x", random.Uint32(), random.Uint64())
	e.Referer = fmt.Sprintf("https://www.example.com/products/%x", random.Uint32())
	e.UserAgent += fmt.Sprintf(" Build/%d", random.IntN(200))
}

// makeStray moves one event in 500 to some day of the ten years before.
func makeStray(e *workload.Event, random *rand.Rand) {
	if random.IntN(500) == 0 {
		e.Time = e.Time.AddDate(0, 0, -random.IntN(3650))
	}
}

func (b *bench) changedEvents(change func(*workload.Event, *rand.Rand)) iter.Seq[workload.Event] {
	return func(yield func(workload.Event) bool) {
		random := rand.New(rand.NewPCG(b.Seed, b.Seed))
		for event := range b.load.Events(0, b.Rows) {
			change(&event, random)
			if !yield(event) {
				return
			}
		}
	}
}

func linesOf(shape workload.Shape, events iter.Seq[workload.Event]) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		var line []byte
		for event := range events {
			line = shape.Append(line[:0], event)
			if !yield(line) {
				return
			}
		}
	}
}

// examineMade verifies the table that Downspout made, and measures it.
func examineMade(ctx context.Context, db *rig.Warehouse, shape workload.Shape, job Job) (Table, error) {
	var casts []string
	for _, column := range shape.Columns {
		casts = append(casts, "CAST("+column.Name+" AS "+column.Type+") AS "+column.Name)
	}
	if err := db.Exec(ctx, "CREATE VIEW logs AS SELECT "+strings.Join(casts, ", ")+" FROM "+madeTable); err != nil {
		return Table{}, err
	}
	if err := job.Verify(ctx, db.Conn); err != nil {
		return Table{}, err
	}
	return examine(ctx, db)
}

// awaitMerges returns the server's CPU time as of when its merges ended. The server starts them at its
// leisure, so they are over only when it has left the parts alone for some seconds.
func awaitMerges(ctx context.Context, db *rig.Warehouse) (cpu time.Duration, _ error) {
	const quiet = 6 * time.Second
	var parts int
	for changed := time.Now(); time.Since(changed) < quiet; time.Sleep(pollInterval) {
		now, err := db.Number(ctx, "SELECT count() FROM system.parts WHERE active AND table = '"+madeTable+"'")
		if err != nil {
			return 0, err
		}
		merges, err := db.Number(ctx, "SELECT count() FROM system.merges")
		if err != nil {
			return 0, err
		}
		if merges == 0 && now == parts {
			continue
		}
		parts, changed = now, time.Now()
		if cpu, err = rig.CPU(db.PID()); err != nil {
			return 0, err
		}
	}
	return cpu, nil
}
