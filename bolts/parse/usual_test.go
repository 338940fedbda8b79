package parse_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/downspout-go/downspout/internal/dev/workload"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

var blockExamples = []example{
	{format: `$remote_addr $upstream_response_time $upstream_addr $status "$request" $http_x_forwarded_for`,
		line: `192.0.2.1 0.120 10.0.0.1:80 200 "GET /a?b=1 HTTP/1.1" 198.51.100.9`},
	{format: `$host|$status|$request_time|$bytes_sent -- a fixed text that is longer than thirty-two bytes -- $id`,
		line: `h.test|200|0.125|5120 -- a fixed text that is longer than thirty-two bytes -- 7`},
	{format: "json", line: `{"time": "2026-03-10T08:00:00Z", "uri": "/a", "args": "b=1", "status": 200, "host": "h.test:80", "took": 0.5}`},
	{format: `log-format "%ci:%cp [%tr] %ft %b/%s %TR/%Ta %ST %B %{+Q}r"`,
		line: `<134>Mar 10 08:00:00 haproxy[7]: 192.0.2.1:5555 [10/Mar/2026:08:00:00.000] web~ shop/s1 1/12 200 5 "GET /a?b HTTP/1.1"`},
	{format: `$remote_addr:$remote_port $status`, line: `192.0.2.1:5555 200`},
	{format: "json", line: `{"ts":1773129600.5,"client_ip":"192.0.2.1","request":"GET /a?b HTTP/1.1","status":"200","status":404,"team":"x"}`},
}

// damage changes a line as a careless server or a hostile client might.
func damage(random *rand.Rand, line string) string {
	pieces := []string{"", " ", `"`, `\`, `\x22`, "-", ",", ", ", " : ", ":", "?", "[", "]", "{", "}", "|", "\n", "\r", "\t", "\x00", "0", ".", "e", "x"}
	from := random.IntN(len(line) + 1)
	to := min(from+random.IntN(3), len(line))
	if random.IntN(3) == 0 { // It replaces a whole value.
		from = strings.LastIndexAny(line[:from], ` ":|`) + 1
		to = from + max(strings.IndexAny(line[from:], ` ",|}`), 0)
	}
	return line[:from] + pieces[random.IntN(len(pieces))] + line[to:]
}

// outcome returns the rows and the dead letters that lines give, when they come so many to a frame.
func (d *direct) outcome(lines []string, each int) (rows, reasons []string) {
	done := 0
	for part := range slices.Chunk(lines, each) {
		out := d.execute(d.frameOf(part...))
		if err := out.Validate(); err != nil {
			d.t.Fatal(err)
		}
		for row, parent := range out.Parents() {
			rows = append(rows, fmt.Sprintf("%q: %s", lines[done+int(parent)], out.Tuple(row).AppendJSON(nil)))
		}
		for _, reason := range d.reasons {
			reasons = append(reasons, reason.Error())
		}
		done += len(part)
	}
	return rows, reasons
}

// Lines that come many to a frame are read in blocks, and those that come alone are not.
func TestLinesGiveTheSameRowsTogetherAndAlone(t *testing.T) {
	compare := func(name string, open func() *direct, clean []string) {
		random := rand.New(rand.NewPCG(1, 2))
		lines := slices.Clone(clean)
		for i := 1; i < len(lines); i++ {
			if random.IntN(4) == 0 {
				lines[i] = damage(random, lines[i])
			}
		}
		rows, reasons := open().outcome(lines, 500)
		wantRows, wantReasons := open().outcome(lines, 1)
		got, want := slices.Concat(rows, reasons, []string{"the end"}), slices.Concat(wantRows, wantReasons, []string{"the end"})
		for i := range got {
			if got[i] != want[i] {
				t.Fatalf("%s\ntogether: %s\n   alone: %s", name, got[i], want[i])
			}
		}
		if len(rows) < len(lines)/2 {
			t.Errorf("%s: only %d of %d lines made a row", name, len(rows), len(lines))
		}
	}
	const count = 1500
	typed := topology.Demand{Fields: []tuple.Field{{Name: "remote_addr", Type: tuple.IP}, {Name: "status", Type: tuple.Uint}}}
	for _, e := range slices.Concat(examples, blockExamples) {
		if e.header != "" {
			continue
		}
		for _, demand := range []topology.Demand{everything, typed} {
			if !demand.Rest && !strings.Contains(e.line, "192.0.2.1") {
				continue
			}
			compare(e.format, func() *direct { return newDirect(t, formats(e.format), demand) }, slices.Repeat([]string{e.line}, count))
		}
	}
	for _, shape := range []workload.Shape{workload.Text, workload.JSON, workload.Combined} {
		var lines []string
		for line := range workload.New(1).Lines(shape, 0, count) {
			lines = append(lines, string(line))
		}
		compare(shape.Name, func() *direct { return openShape(t, shape) }, lines)
	}
}
