package workload

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
)

// Awkward are Text and JSON in forms that are harder to read.
var Awkward = []Shape{
	wide(), nested, shuffled(),
	escaped(JSON, jsonLine, `"`, `\"`, `\`, `\\`, `/`, `\/`, "é", `\u00e9`),
	escaped(Text, textLine, `"`, `\x22`, `\`, `\x5C`, "é", `\xC3\xA9`),
}

// wide has 60 columns.
func wide() Shape {
	s, line := Shape{Name: "json-wide", Format: "json"}, strings.TrimSuffix(jsonLine, "}")
	for i := range uint64(24) {
		label, count := fmt.Sprint("label_", i), fmt.Sprint("count_", i)
		s.Columns = append(s.Columns,
			NewColumn(label, "String", func(e Event) string { return "value-" + strconv.FormatUint(e.Bytes*(i+1)%1009, 10) }),
			NewColumn(count, "UInt32", func(e Event) string { return strconv.FormatUint(e.Bytes*(i+7)>>(i%16), 10) }))
		line += fmt.Sprintf(`,"%[1]s":"{%[1]s}","%[2]s":{%[2]s}`, label, count)
	}
	return s.written(line + "}")
}

var nested = Shape{Name: "json-nested", Format: "json", Paths: []Path{
	{"id", "event.id"}, {"time", "event.created"}, {"request_time", "event.duration"}, {"remote_addr", "client.ip"}, {"user_id", "client.user.id"},
	{"protocol", "http.version"}, {"method", "http.request.method"}, {"referer", "http.request.referrer"}, {"uri", "url.original"},
	{"status", "http.response.status_code"}, {"bytes", "http.response.body.bytes"}, {"user_agent", "user_agent.original"},
}}.written(`{"event":{"id":{id},"created":"{time:iso}","duration":{request_time},"category":["web"]},` +
	`"client":{"ip":"{remote_addr}","port":{port},"user":{"id":"{user_id}"}},"host":{"name":"web-1","tags":["edge","eu"]},` +
	`"http":{"version":"{protocol}","request":{"method":"{method}","referrer":"{referer}"},"response":{"status_code":{status},"body":{"bytes":{bytes}}}},` +
	`"url":{"original":"{uri}"},"user_agent":{"original":"{user_agent}"}}`)

// shuffled has its keys in a new order on each line.
func shuffled() Shape {
	var members []Shape
	for _, member := range jsonMembers {
		members = append(members, Shape{}.written(member))
	}
	s := JSON
	s.Name, s.Append = "json-shuffled", func(line []byte, e Event) []byte {
		before := byte('{')
		for _, i := range rand.New(rand.NewPCG(1, e.ID*0x9e3779b97f4a7c15)).Perm(len(members)) {
			line, before = members[i].Append(append(line, before), e), ','
		}
		return append(line, '}')
	}
	return s
}

// escaped gives each user agent some thirty characters that are escaped, by pairs of a character and its escape.
func escaped(s Shape, template string, pairs ...string) Shape {
	spoil, escape := strings.NewReplacer("e", "é", " ", `" `, ";", `\`), strings.NewReplacer(pairs...)
	s.Name += "-escaped"
	s.Columns = []Column{NewColumn("user_agent", "String", func(e Event) string { return spoil.Replace(e.UserAgent) })}
	s, plain := s.written(template), Shape{}.written(template)
	s.Append = func(line []byte, e Event) []byte {
		e.URI, e.Referer, e.UserAgent = escape.Replace(e.URI), escape.Replace(e.Referer), escape.Replace(spoil.Replace(e.UserAgent))
		return plain.Append(line, e)
	}
	return s
}
