package clickhouse

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/netip"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/downspout-go/downspout/internal/clickhouse/native"
	"github.com/downspout-go/downspout/internal/dev/devserver"
	"github.com/downspout-go/downspout/internal/dev/servertest"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

const benchRows = 100000

var benchTable = &table{Name: "logs", columns: []column{
	{Name: "id", Type: "UInt64"}, {Name: "time", Type: "DateTime('UTC')"}, {Name: "remote_addr", Type: "IPv4"}, {Name: "user_id", Type: "String"},
	{Name: "method", Type: "LowCardinality(String)"}, {Name: "uri", Type: "String"}, {Name: "protocol", Type: "LowCardinality(String)"},
	{Name: "status", Type: "UInt16"}, {Name: "bytes", Type: "UInt64"}, {Name: "referer", Type: "String"}, {Name: "user_agent", Type: "String"},
	{Name: "request_time", Type: "Float32"},
}}

func benchFrames(tb testing.TB) []*tuple.Frame {
	var fields []tuple.Field
	for _, c := range benchTable.columns {
		encoder, _ := native.New(c.Type, false)
		fields = append(fields, tuple.Field{Name: c.Name, Type: encoder.Field})
	}
	schema, random := tuple.MustSchema(fields...), rand.New(rand.NewPCG(1, 2))
	zipf := rand.NewZipf(random, 1.1, 1, 2000)
	var frames []*tuple.Frame
	var converter tuple.Converter
	for i := range benchRows {
		if i%tuple.FrameRows == 0 {
			frames = append(frames, schema.NewFrame())
		}
		frame, agent := frames[len(frames)-1], int(zipf.Uint64())
		for c, value := range []any{
			i, time.Unix(1796083200+int64(i/1000), 0), netip.AddrFrom4([4]byte{192, 0, 2, byte(zipf.Uint64())}), fmt.Sprint("u", zipf.Uint64()),
			[]string{"GET", "GET", "GET", "POST", "HEAD"}[random.IntN(5)], fmt.Sprint("/search/", zipf.Uint64(), "?page=", random.IntN(20)),
			[]string{"HTTP/1.1", "HTTP/2.0"}[random.IntN(2)], 200, random.IntN(50000), []any{nil, fmt.Sprint("https://example.test/", zipf.Uint64())}[random.IntN(2)],
			fmt.Sprint("Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/", agent, strings.Repeat(" Safari/537.36", 1+agent%3)), random.Float64(),
		} {
			if err := converter.Append(frame.Column(c), value); err != nil {
				tb.Fatal(err)
			}
		}
		frame.EndRow(tuple.NoParent)
	}
	return frames
}

// encoding returns the sink's own work on one batch: the checks on the way in, and the block on the way out.
func encoding(tb testing.TB) func() {
	frames := benchFrames(tb)
	c := newCourier(&Sink{}, &topology.Task{}, nil)
	c.table.Store(benchTable)
	columns, err := (&Sink{Delivery: AtLeastOnce}).match(benchTable, frames[0].Schema())
	if err != nil {
		tb.Fatal(err)
	}
	for i := range columns {
		columns[i].Check = c.checker(columns[i])
	}
	var writer native.Writer
	reject := func(_ int, reason error) { tb.Fatal(reason) }
	return func() {
		for _, frame := range frames {
			for i, column := range columns {
				column.Check(frame.Column(i), reject)
			}
		}
		load, err := c.packer.pack(benchTable, frames, nil)
		if err == nil {
			_, block := load.insert("")
			err = writer.Block(block, true, func([]byte) error { return nil })
		}
		if err != nil {
			tb.Fatal(err)
		}
	}
}

func TestEncodingAllocatesByTheBatchOnly(t *testing.T) {
	if allocations := testing.AllocsPerRun(1, encoding(t)); allocations > 200 {
		t.Errorf("%v allocations for %d rows", allocations, benchRows)
	}
}

func ownCPU() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// serverCPU is zero where there is no /proc.
func serverCPU(pid int) (total time.Duration) {
	if stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)); err == nil {
		for _, field := range strings.Fields(string(stat))[13:15] {
			ticks, _ := strconv.Atoi(field)
			total += time.Duration(ticks) * 10 * time.Millisecond
		}
	}
	return total
}

func perRow(b *testing.B, spent time.Duration, unit string) {
	b.ReportMetric(float64(spent)/float64(b.N*benchRows), unit)
}

func BenchmarkCheckAndEncode(b *testing.B) {
	encode := encoding(b)
	b.ReportAllocs()
	before := ownCPU()
	for b.Loop() {
		encode()
	}
	perRow(b, ownCPU()-before, "cpu-ns/row")
}

func BenchmarkDeliver(b *testing.B) {
	frames := benchFrames(b)
	for _, way := range []string{"tcp/none", "tcp/lz4", "tcp/zstd", "http/none"} {
		b.Run(way, func(b *testing.B) {
			db := servertest.ClickHouse(b, devserver.ClickHouseOptions{HTTP: true})
			var columns []string
			for _, c := range benchTable.columns {
				columns = append(columns, c.Name+" "+c.Type)
			}
			db.Exec("CREATE TABLE logs ("+strings.Join(columns, ", ")+") ENGINE = MergeTree PARTITION BY toYYYYMMDD(time) ORDER BY time "+
				"SETTINGS non_replicated_deduplication_window = 1000", "SYSTEM STOP MERGES")
			scheme, compression, _ := strings.Cut(way, "/")
			addr := map[string]string{"tcp": db.Addr, "http": db.HTTPAddr}[scheme]
			sink := &Sink{URL: option.Secret(scheme + "://" + addr), Table: "logs", Compression: compression, Timeout: time.Minute}
			c, _, err := sink.connect(b.Context(), &topology.Task{Input: frames[0].Schema(), Dir: b.TempDir(), Log: slog.Default()}, nil, false)
			if err != nil {
				b.Fatal(err)
			}
			defer c.Close()
			b.ReportAllocs()
			own, server := ownCPU(), serverCPU(db.PID())
			for i := 0; b.Loop(); i++ {
				if err := c.Deliver(b.Context(), topology.Batch{Token: strconv.Itoa(i), Frames: frames}); err != nil {
					b.Fatal(err)
				}
			}
			perRow(b, ownCPU()-own, "cpu-ns/row")
			perRow(b, serverCPU(db.PID())-server, "server-ns/row")
		})
	}
}
