package workload

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A Shape is a way to write an event as a line.
type Shape struct {
	Name string
	// Format, Header, Envelope and Paths are the options of the parse bolt that reads it.
	Format   string
	Header   []string
	Envelope []string
	Paths    []Path
	Schema   string // the text of the file that the option schema names
	// Columns are those that a line has the values of.
	Columns []Column
	Append  func(line []byte, e Event) []byte
}

// A Path says where in nested JSON a field is.
type Path struct{ Name, From string }

const (
	commonLine   = `{remote_addr} - {user_id:unread} [{time:local}] "{method} {uri} {protocol}" {status} {bytes}`
	combinedLine = commonLine + ` "{referer}" "{user_agent}"`
	textFormat   = `$remote_addr - $user_id [$time_local] "$request" $status $body_bytes_sent "$http_referer" "$http_user_agent" $request_time $id`
)

var (
	textLine    = strings.Replace(combinedLine, ":unread", "", 1) + " {request_time} {id}"
	jsonMembers = strings.Fields(`"id":{id} "time":"{time:iso}" "remote_addr":"{remote_addr}" "user_id":"{user_id}" "method":"{method}" "uri":"{uri}"
		"protocol":"{protocol}" "status":{status} "bytes":{bytes} "referer":"{referer}" "user_agent":"{user_agent}" "request_time":{request_time}`)
	jsonLine = "{" + strings.Join(jsonMembers, ",") + "}"
)

// Text and JSON hold every column of the usual table. Combined lacks the two ids and the request time.
var (
	Text     = Shape{Name: "text", Format: textFormat}.written(textLine)
	JSON     = Shape{Name: "json", Format: "json"}.written(jsonLine)
	Combined = preset("combined", combinedLine)
)

// spellings are the ways to write a value other than its column's own text.
var spellings = map[string]func(Event) string{
	"time:local":          func(e Event) string { return e.Time.Format("02/Jan/2006:15:04:05 -0700") },
	"time:iso":            func(e Event) string { return e.Time.Format(time.RFC3339) },
	"time:zoneless":       func(e Event) string { return e.Time.Format("02/Jan/2006:15:04:05") + fraction(e) },
	"time:precise":        func(e Event) string { return e.Time.Format("2006-01-02T15:04:05") + fraction(e) + "Z" },
	"time:unix":           func(e Event) string { return strconv.FormatInt(e.Time.Unix(), 10) + fraction(e) },
	"time:nanos":          func(e Event) string { return strconv.FormatInt(e.Time.UnixNano(), 10) },
	"time:date":           func(e Event) string { return e.Time.Format(time.DateOnly) },
	"time:clock":          func(e Event) string { return e.Time.Format(time.TimeOnly) },
	"request_time":        func(e Event) string { return fmt.Sprintf("%d.%03d", e.Millis/1000, e.Millis%1000) },
	"request_time:millis": func(e Event) string { return strconv.Itoa(int(e.Millis)) },
	"uri:path":            func(e Event) string { return strings.Split(e.URI, "?")[0] },
	"uri:query":           func(e Event) string { return strings.Split(e.URI+"?-", "?")[1] },
	"user_agent:plus":     func(e Event) string { return strings.ReplaceAll(e.UserAgent, " ", "+") },
	"user_agent:percent":  func(e Event) string { return strings.ReplaceAll(e.UserAgent, " ", "%20") },
	"port":                func(e Event) string { return strconv.FormatUint(1024+e.ID*7919%64000, 10) },
	"trace": func(e Event) string {
		return fmt.Sprintf("%016x%016x", e.ID*0x9e3779b97f4a7c15, e.ID*0xc2b2ae3d27d4eb4f)
	},
}

// fraction gives each line a time of its own, for the servers that log milliseconds.
func fraction(e Event) string { return fmt.Sprintf(".%03d", e.ID%LinesPerSecond) }

var placeholder = regexp.MustCompile(`\{(\w+)(:\w+)?\}`)

// written completes a shape from a template of {column} and {column:spelling}. The table gets each column that
// is named, unless it is :unread. The shape's own Columns come before the usual ones of the same name.
func (s Shape) written(template string) Shape {
	known := slices.Concat(s.Columns, allColumns)
	var values []func(Event) string
	s.Columns = nil
	for _, match := range placeholder.FindAllStringSubmatch(template, -1) {
		named := func(c Column) bool { return c.Name == match[1] }
		value := spellings[match[1]+match[2]]
		if i := slices.IndexFunc(known, named); i >= 0 {
			if value == nil {
				value = known[i].Of
			}
			if match[2] != ":unread" && !slices.ContainsFunc(s.Columns, named) {
				s.Columns = append(s.Columns, known[i])
			}
		}
		values = append(values, value)
	}
	between := placeholder.Split(template, -1)
	s.Append = func(line []byte, e Event) []byte {
		for i, value := range values {
			line = append(append(line, between[i]...), value(e)...)
		}
		return append(line, between[len(values)]...)
	}
	return s
}
