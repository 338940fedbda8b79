package e2e

import (
	"encoding/hex"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
)

// This is a second reading of the combined format, which shares nothing with Downspout's.

const quoted = `((?:[^"\\]|\\.)*)`

var (
	combinedLine = regexp.MustCompile(`^(\S+) \S+ (.+?) \[([^]]+)\] "` + quoted + `" (\d+) (\d+|-) "` + quoted + `" "` + quoted + `("?)$`)
	requestLine  = regexp.MustCompile(`^([A-Z]+) (.+) (HTTP/[\d.]+)$`)
	escape       = regexp.MustCompile(`\\x[[:xdigit:]]{2}|\\["\\]`)
)

// readCombined returns a line's columns as ClickHouse prints them. A null is its column's default.
func readCombined(t *testing.T, line string) map[string]string {
	parts := combinedLine.FindStringSubmatch(line)
	if parts == nil {
		t.Fatalf("not a combined line: %s", line)
	}
	at, err := time.Parse("02/Jan/2006:15:04:05 -0700", parts[3])
	must(t, err)
	row := map[string]string{
		"time":        at.UTC().Format("2006-01-02 15:04:05.000"),
		"remote_addr": parts[1],
		"remote_user": unescape(parts[2]), "request": unescape(parts[4]),
		"method": "", "uri": "", "path": "", "query": "", "protocol": "",
		"status": parts[5], "bytes": strings.Replace(parts[6], "-", "0", 1),
		"referer": unescape(parts[7]), "user_agent": unescape(parts[8]),
		"truncated": fmt.Sprint(parts[9] == ""),
	}
	if request := requestLine.FindStringSubmatch(parts[4]); request != nil {
		row["method"], row["uri"], row["protocol"] = request[1], unescape(request[2]), request[3]
		row["path"], row["query"], _ = strings.Cut(row["uri"], "?")
	}
	return row
}

func unescape(value string) string {
	if value == "-" {
		return ""
	}
	return escape.ReplaceAllStringFunc(value, func(escaped string) string {
		if raw, err := hex.DecodeString(escaped[2:]); err == nil && len(raw) == 1 {
			return string(raw)
		}
		return escaped[1:]
	})
}

// expectLines compares every column of the table access_logs with the lines.
func (w warehouse) expectLines(t *testing.T, lines []string) {
	t.Helper()
	// A verbatim column is checked through the one that is derived from it.
	const query = "SELECT name FROM system.columns WHERE table = 'access_logs' AND NOT endsWith(name, '_verbatim') ORDER BY position"
	columns := strings.Split(w.Query(query), "\n")
	var want, got []string
	for _, line := range lines {
		row, values := readCombined(t, line), []string{}
		for _, column := range columns {
			if value, read := row[column]; read {
				values = append(values, value)
			}
		}
		if len(values) != len(row) || len(values) != len(columns) {
			t.Fatalf("the table has the columns %s, and a line has %q", columns, row)
		}
		want = append(want, fmt.Sprintf("%q", values))
	}

	rows, err := w.Conn.Query(t.Context(), "SELECT CAST([toString("+strings.Join(columns, "), toString(")+")], 'Array(String)') FROM access_logs")
	must(t, err)
	defer rows.Close()
	for rows.Next() {
		var values []string
		must(t, rows.Scan(&values))
		got = append(got, fmt.Sprintf("%q", values))
	}
	must(t, rows.Err())

	slices.Sort(got)
	slices.Sort(want)
	if len(got) != len(want) {
		t.Fatalf("%d rows for %d lines", len(got), len(want))
	}
	for i := range got {
		if got[i] != want[i] {
			t.Fatalf("columns %s\ngot  %s\nwant %s", columns, got[i], want[i])
		}
	}
}
