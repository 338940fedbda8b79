package parse

import (
	"bytes"
	"slices"
	"strings"

	"github.com/downspout-go/downspout/bolts/parse/internal/format"
	"github.com/downspout-go/downspout/bolts/parse/internal/otlp"
)

// events cuts messages as the bolt does, and reports whether any was OpenTelemetry's.
func events(messages []string) (lines [][]byte, isOTLP bool) {
	var opener inflater
	var splitter otlp.Splitter
	addRecords := func(message []byte, isJSON bool) bool {
		if splitter.Split(message, isJSON) != nil {
			return false
		}
		for record := range splitter.Records {
			lines = append(lines, bytes.Clone(record))
			isOTLP = true
		}
		return true
	}
	for _, text := range messages {
		if len(lines) > mostLines {
			break
		}
		message, _ := opener.open([]byte(text)) // Trying the config says what is wrong with it.
		message = bytes.Clone(bytes.TrimPrefix(message, byteOrderMark))
		if len(message) == 0 || message[0] == '\n' && addRecords(message, false) || describeBinary(message) != nil {
			continue
		}
		parts := [][]byte{message}
		if !format.IsDocument(message) {
			parts = slices.Collect(linesOf(message))
		}
		for _, part := range parts {
			items, isArray := format.Items(nil, part)
			switch part = trimmed(part); {
			case part == nil, otlp.IsJSON(part) && addRecords(part, true):
			case isArray:
				for _, item := range items {
					event, _ := item.In(part, new([]byte))
					lines = append(lines, event)
				}
			default:
				lines = append(lines, part)
			}
		}
	}
	return lines, isOTLP
}

// requestFields returns the common fields that all of the OTLP records have. The format makes them only on request.
func requestFields(records [][]byte) (fields []Field) {
	for _, name := range strings.Fields("remote_addr host method uri path status bytes user_agent") {
		layouts, _ := format.Compile("otlp", sampleOptions) // A preset cannot fail.
		value, _ := layouts[0].Bind(name, false)
		record := layouts[0].NewRecord()
		lacks := func(line []byte) bool {
			_, err := record.Scan(line)
			_, kind := record.Get(value.Slot)
			return err != nil || kind < format.Text
		}
		if !slices.ContainsFunc(records, lacks) {
			fields = append(fields, Field{Name: name})
		}
	}
	return fields
}

// WithoutSyslogHeaders returns lines that a syslog daemon saved as the syslog spout would give them.
func WithoutSyslogHeaders(lines []string) []string {
	envelope, _ := format.NewEnvelope("syslog", "") // The name is its own.
	opener, bare := envelope.NewOpener(), slices.Clone(lines)
	for i, line := range lines {
		if inner, _, err := opener.Open([]byte(line)); err == nil {
			bare[i] = string(inner)
		}
	}
	return bare
}

// mostLines is about as many as are looked at, however many a message holds.
const mostLines = 20_000

// An unwrapping is every format's reading, the best first, of the lines inside some envelopes.
type unwrapping struct {
	readings []*reading
	envelope []string
	values   []string // those of keptValues that the envelopes have
}

// keptValues are the envelopes' values that a first config keeps. The time is for lines that have none of their own.
var keptValues = []string{"time", "service", "namespace", "pod", "container", "node", "hostname", "app"}

// unwrap finds the envelopes, inside those that outer has, that give the best reading. A nil line has none.
func (s *sampler) unwrap(lines [][]byte, outer unwrapping) unwrapping {
	const deepest = 3
	best := outer
	best.readings = s.readAll(lines)
	for _, name := range format.Envelopes {
		if len(outer.envelope) == deepest || name == "otlp" && (!s.isOTLP || len(outer.envelope) > 0) {
			continue
		}
		inner, values, opened := open(name, lines)
		if opened == 0 {
			continue
		}
		found := s.unwrap(inner, unwrapping{
			envelope: append(slices.Clip(outer.envelope), name),
			values:   append(slices.Clip(outer.values), values...),
		})
		// A format that fits with the envelope left on has taken it into its first field, unless it skips that.
		lead := found.readings[0].score - best.readings[0].score
		tied := lead == 0 && len(best.envelope) == len(outer.envelope) && best.readings[0].text != "haproxy"
		if lead > 0 || tied && 2*opened > len(lines) {
			best = found
		}
	}
	return best
}

// open returns what each line has in the named envelope, the keptValues that it has, and how many lines are in it.
func open(name string, lines [][]byte) (inner [][]byte, values []string, opened int) {
	envelope, _ := format.NewEnvelope(name, "") // The name is its own.
	var kept []format.Value
	for _, name := range keptValues {
		if value, found := envelope.Bind(name, false); found {
			kept = append(kept, value)
		}
	}
	opener := envelope.NewOpener()
	inner = make([][]byte, len(lines))
	var start []byte // of a line that is split
	for i, wrapped := range lines {
		line, isPart, err := opener.Open(wrapped)
		if err != nil {
			continue
		}
		opened++
		start = append(start, line...)
		if isPart {
			continue
		}
		inner[i] = trimmed(start)
		start = nil
		for _, value := range kept {
			text, kind := opener.Get(value)
			if kind >= format.Text && len(text) > 0 && !format.IsDash(text) && !slices.Contains(values, value.Name) {
				values = append(values, value.Name)
			}
		}
	}
	return inner, values, opened
}
