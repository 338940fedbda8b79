package parse_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

const workloadFormat = `$remote_addr - $user_id [$time_local] "$request" $status $body_bytes_sent "$http_referer" "$http_user_agent" $request_time $id`

var (
	workloadColumns = uses("id:uint", "time:time", "remote_addr:ip", "user_id:string", "method:string", "uri:string", "protocol:string",
		"status:uint", "bytes:uint", "referer:string", "user_agent:string", "request_time:float")
	commonColumns = uses("time", "remote_addr", "method", "uri", "protocol", "status", "bytes", "referer", "user_agent", "request_time")
)

// workload returns varied requests, as text and as the members of JSON objects.
func workload(count int) (lines []string, members [][]string) {
	random := rand.New(rand.NewPCG(1, 2))
	zipf := rand.NewZipf(random, 1.1, 1, 100_000)
	for i := range count {
		at := time.Date(2026, 12, 1, 0, 0, i/1000, 0, time.UTC)
		addr := fmt.Sprintf("%d.%d.%d.%d", 1+random.IntN(222), random.IntN(256), random.IntN(256), random.IntN(256))
		user, method := fmt.Sprint("u", zipf.Uint64()), []string{"GET", "GET", "GET", "GET", "POST"}[random.IntN(5)]
		uri := fmt.Sprintf([]string{"/search/%d?page=2", "/products/%d", "/static/js/app.%d.js"}[random.IntN(3)], zipf.Uint64())
		referer := []string{"-", fmt.Sprint("https://www.example.test/category/", zipf.Uint64())}[random.IntN(2)]
		browser, size, took, id := agent[:len(agent)-random.IntN(20)]+" Edg/130.0", random.IntN(1<<(8+random.IntN(10))), random.ExpFloat64()/10, 1_000_000+i
		lines = append(lines, fmt.Sprintf(`%s - %s [%s] "%s %s HTTP/1.1" 200 %d %q %q %.3f %d`,
			addr, user, at.Format("02/Jan/2006:15:04:05 -0700"), method, uri, size, referer, browser, took, id))
		members = append(members, strings.Split(fmt.Sprintf(
			`"id":%d|"time":%q|"remote_addr":%q|"user_id":%q|"method":%q|"uri":%q|"protocol":"HTTP/1.1"|"status":200|"bytes":%d|"referer":%q|"user_agent":%q|"request_time":%.3f`,
			id, at.Format(time.RFC3339), addr, user, method, uri, size, referer, browser, took), "|"))
	}
	return lines, members
}

func objects(members [][]string, change func([]string) []string) (lines []string) {
	for _, list := range members {
		lines = append(lines, "{"+strings.Join(change(slices.Clone(list)), ",")+"}")
	}
	return lines
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// measure reports CPU time, which other work on the machine disturbs less than it does elapsed time.
func measure(b *testing.B, format string, demand topology.Demand, header string, lines []string) {
	d := newDirect(b, formats(format), demand)
	d.execute(d.frameOf(header))
	var frames []*tuple.Frame
	for chunk := range slices.Chunk(lines, 800) {
		frames = append(frames, d.frameOf(chunk...))
	}
	b.ReportAllocs()
	start, rows, size := cpuTime(), 0, 0
	for i := 0; b.Loop(); i++ {
		in := frames[i%len(frames)]
		if d.execute(in).Len() != in.Len() {
			b.Fatal(d.reasons[0])
		}
		text, _ := in.Named(tuple.RawField).Strings()
		rows, size = rows+in.Len(), size+len(text)
	}
	spent := float64(cpuTime() - start)
	b.ReportMetric(spent/float64(rows), "cpu-ns/row")
	b.ReportMetric(spent/float64(size), "cpu-ns/byte")
}

func BenchmarkWorkload(b *testing.B) {
	lines, members := workload(16_000)
	plain := objects(members, slices.Clip)
	b.Run("text", func(b *testing.B) { measure(b, workloadFormat, workloadColumns, "", lines) })
	b.Run("json", func(b *testing.B) { measure(b, "json", workloadColumns, "", plain) })
	b.Run("shuffled", func(b *testing.B) {
		random := rand.New(rand.NewPCG(3, 4))
		measure(b, "json", workloadColumns, "", objects(members, func(list []string) []string {
			random.Shuffle(len(list), func(i, j int) { list[i], list[j] = list[j], list[i] })
			return list
		}))
	})
	b.Run("wide", func(b *testing.B) {
		demand, more := workloadColumns, []string{}
		for i := range 24 {
			demand = demand.Union(uses(fmt.Sprintf("label_%d:string", i), fmt.Sprintf("count_%d:int", i)))
			more = append(more, fmt.Sprintf(`"label_%d":"value-%d","count_%d":%d`, i, i, i, i*i))
		}
		measure(b, "json", demand, "", objects(members, func(list []string) []string { return append(list, more...) }))
	})
	b.Run("everything", func(b *testing.B) { measure(b, "json", everything, "", plain) })
}

// BenchmarkFormats makes the same common fields from each format.
func BenchmarkFormats(b *testing.B) {
	for _, e := range slices.Concat(examples, pastedExamples) {
		b.Run(e.format[:min(len(e.format), 14)], func(b *testing.B) {
			measure(b, e.format, commonColumns, e.header, slices.Repeat([]string{e.line}, 800))
		})
	}
}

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
