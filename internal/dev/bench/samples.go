package bench

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"iter"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/downspout-go/downspout/internal/dev/workload"
)

// sampleCases repeat the lines of real logs. They need the folder that the sample tests use: see CONTRIBUTING.md.
func sampleCases() []Case {
	dir := os.Getenv("DOWNSPOUT_SAMPLE_LOGS")
	if dir == "" {
		return nil
	}
	sample := func(file, format string, columns ...string) Case {
		path := filepath.Join(dir, file+".log")
		shape := workload.Shape{Format: format, Columns: only(append(columns, "time", "remote_addr", "method", "uri", "status", "bytes")...)}
		if content, _ := os.ReadFile(path); fieldsLine.Match(content) { // The job reports a missing file.
			shape.Header = strings.Fields(string(fieldsLine.FindSubmatch(content)[1]))
		}
		return Case{Name: "real-" + file, Source: kafka(4), Shape: shape, Job: func(b *bench) (Job, error) {
			lines, events, err := readSample(b.Binary, path, format)
			return storing(cycle(lines, b.Rows), shape.Columns, cycle(events, b.Rows)), err
		}}
	}
	return []Case{
		sample("apache-combined", "combined", "referer", "user_agent"),
		sample("nginx-main", "main", "referer", "user_agent"),
		sample("ingress-nginx", "ingress_nginx", "referer", "user_agent"),
		sample("iis-w3c", "w3c", "referer", "user_agent"),
		sample("caddy-json", "caddy", "referer", "user_agent"),
		sample("aws-alb", "alb", "user_agent"),
		sample("haproxy-http", "haproxy"),
	}
}

var (
	fieldsLine   = regexp.MustCompile(`(?m)^#Fields:(.*)`)
	rejectedLine = regexp.MustCompile(`\.log:(\d+): `)
)

// readSample returns the requests from IPv4 addresses in a log, and what downspout parse makes of them.
// The tests check that against the truth; here it is what the table must hold.
func readSample(binary, path, format string) (lines [][]byte, events []workload.Event, err error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, nil, err
	}
	var stdout, stderr bytes.Buffer
	parse := exec.Command(binary, "parse", "--format", format, path)
	parse.Stdout, parse.Stderr = &stdout, &stderr
	_ = parse.Run() // It fails if any line is rejected. Otherwise a failure shows as missing rows.
	rows, rejected := json.NewDecoder(&stdout), rejectedLine.FindAllStringSubmatch(stderr.String(), -1)
	for i, line := range bytes.Split(content, []byte("\n")) {
		isRejected := slices.ContainsFunc(rejected, func(match []string) bool { return match[1] == strconv.Itoa(i+1) })
		if line = bytes.TrimSpace(line); len(line) == 0 || line[0] == '#' || isRejected {
			continue
		}
		var row struct {
			Time                 time.Time
			Addr                 string `json:"remote_addr"`
			Agent                string `json:"user_agent"`
			Method, URI, Referer string
			Status               uint16
			Bytes                uint64
		}
		if err := rows.Decode(&row); err != nil {
			return nil, nil, fmt.Errorf("%s:%d: downspout parse gave no row: %w", path, i+1, err)
		}
		// JSON cannot tell what bytes a \x stood for.
		if addr, _ := netip.ParseAddr(row.Addr); addr.Is4() && !strings.Contains(row.URI+row.Referer+row.Agent, `\x`) {
			lines, events = append(lines, line), append(events, workload.Event{
				Time: row.Time, RemoteAddr: addr, Method: row.Method, URI: row.URI,
				Status: row.Status, Bytes: row.Bytes, Referer: cmp.Or(row.Referer, "-"), UserAgent: row.Agent,
			})
		}
	}
	if len(lines) == 0 {
		return nil, nil, fmt.Errorf("%s has no request from an IPv4 address", path)
	}
	return lines, events, nil
}

func cycle[T any](items []T, count int) iter.Seq[T] {
	return func(yield func(T) bool) {
		for i := 0; i < count && yield(items[i%len(items)]); {
			i++
		}
	}
}
