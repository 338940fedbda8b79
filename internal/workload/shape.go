package workload

import (
	"fmt"
	"time"
)

// A Shape is a way to write an event as a line.
type Shape struct {
	// Format is the parse bolt's option that reads it.
	Format string
	Append func(line []byte, e Event) []byte
}

const timeLocal = "02/Jan/2006:15:04:05 -0700"

// Text and JSON hold every column of the table. Combined lacks the id and the request time.
var (
	Combined = Shape{Format: "combined", Append: appendCombined}
	Text     = Shape{
		Format: `$remote_addr - $user_id [$time_local] "$request" $status $body_bytes_sent "$http_referer" "$http_user_agent" $request_time $id`,
		Append: func(line []byte, e Event) []byte {
			return fmt.Appendf(appendCombined(line, e), " %d.%03d %d", e.Millis/1000, e.Millis%1000, e.ID)
		},
	}
	JSON = Shape{Format: "json", Append: func(line []byte, e Event) []byte {
		return fmt.Appendf(line, `{"id":%d,"time":"%s","remote_addr":"%s","user_id":"%s","method":"%s","uri":"%s","protocol":"%s",`+
			`"status":%d,"bytes":%d,"referer":"%s","user_agent":"%s","request_time":%d.%03d}`,
			e.ID, e.Time.Format(time.RFC3339), e.RemoteAddr, e.UserID, e.Method, e.URI, e.Protocol,
			e.Status, e.Bytes, e.Referer, e.UserAgent, e.Millis/1000, e.Millis%1000)
	}}
)

func appendCombined(line []byte, e Event) []byte {
	return fmt.Appendf(line, `%s - %s [%s] "%s %s %s" %d %d "%s" "%s"`,
		e.RemoteAddr, e.UserID, e.Time.Format(timeLocal), e.Method, e.URI, e.Protocol, e.Status, e.Bytes, e.Referer, e.UserAgent)
}
