package parse_test

import (
	"runtime"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/downspout-go/downspout/bolts/parse"
	"github.com/downspout-go/downspout/bolts/parse/internal/format"
	"github.com/downspout-go/downspout/internal/dev/workload"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

var shapes = slices.Concat(workload.Formats, workload.Encodings, []workload.Shape{workload.Text, workload.JSON}, workload.Awkward)

// openShape returns a task that makes the shape's columns, with the types that its table would ask for.
func openShape(t testing.TB, shape workload.Shape) *direct {
	bolt := &parse.Bolt{Format: []string{shape.Format}, Header: shape.Header, Envelope: shape.Envelope}
	if shape.Schema != "" {
		bolt.Schema = writeFile(t, "schema", shape.Schema)
	}
	for _, path := range shape.Paths {
		bolt.Fields = append(bolt.Fields, parse.Field{Name: path.Name, From: path.From})
	}
	types := map[string]tuple.Type{"Date": tuple.Time, "IPv4": tuple.IP, "UInt": tuple.Uint, "Floa": tuple.Float, "Stri": tuple.String, "LowC": tuple.String}
	var demand topology.Demand
	for _, column := range shape.Columns {
		demand.Fields = append(demand.Fields, tuple.Field{Name: column.Name, Type: types[column.Type[:4]]})
	}
	return newDirect(t, bolt, demand)
}

func (d *direct) frameIn(shape workload.Shape, load *workload.Workload, from, to int) *tuple.Frame {
	var lines []string
	for line := range load.Lines(shape, from, to) {
		lines = append(lines, string(line))
	}
	return d.frameOf(lines...)
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkFormats reports CPU time, which other work on the machine disturbs less than it does elapsed time.
func BenchmarkFormats(b *testing.B) {
	const rowsEach = 800
	load := workload.New(1)
	for _, shape := range shapes {
		b.Run(shape.Name, func(b *testing.B) {
			d, frames := openShape(b, shape), make([]*tuple.Frame, 20)
			for i := range frames {
				frames[i] = d.frameIn(shape, load, i*rowsEach, (i+1)*rowsEach)
			}
			runtime.GC()
			start, size := cpuTime(), 0
			for i := 0; b.Loop(); i++ {
				in := frames[i%len(frames)]
				if d.execute(in).Len() != rowsEach {
					b.Fatal(d.reasons[0])
				}
				text, _ := in.Named(tuple.RawField).Strings()
				size += len(text)
			}
			spent := float64(cpuTime() - start)
			b.ReportMetric(spent/float64(b.N*rowsEach), "cpu-ns/row")
			b.ReportMetric(spent/float64(size), "cpu-ns/byte")
		})
	}
}

func TestTheBenchmarkHasEveryPreset(t *testing.T) {
	for _, preset := range format.Presets() {
		if !slices.ContainsFunc(shapes, func(shape workload.Shape) bool { return shape.Format == preset }) {
			t.Errorf("the preset %s has no shape in package workload", preset)
		}
	}
}

var commonColumns = uses("time", "remote_addr", "method", "uri", "protocol", "status", "bytes", "referer", "user_agent", "request_time")

var pastedExamples = []example{
	{format: `LogFormat "%h %l %u %t \"%r\" %>s %b \"%{Referer}i\" \"%{User-Agent}i\" %D"`, line: visit + " 125000"},
	{format: `(?P<remote_addr>\S+) \S+ \S+ \[(?P<time>[^]]+)\] "(?P<request>[^"]*)" (?P<status>\d+) (?P<bytes>\d+)`, line: hit},
}

func TestNothingIsAllocatedPerLine(t *testing.T) {
	for _, e := range slices.Concat(examples, pastedExamples[:1]) {
		d := newDirect(t, formats(e.format), commonColumns.Union(everything))
		d.execute(d.frameOf(e.header))
		in := d.frameOf(slices.Repeat([]string{e.line}, 1000)...)
		if allocations := testing.AllocsPerRun(2, func() { d.execute(in) }); allocations > 100 || d.out.Len() != in.Len() {
			t.Errorf("%s: %v allocations for %d rows", e.format, allocations, d.out.Len())
		}
	}
}
