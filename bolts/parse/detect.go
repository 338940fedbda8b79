package parse

import (
	"bytes"
	"fmt"
	"slices"
	"time"

	"github.com/downspout-go/downspout/bolts/parse/internal/format"
	"github.com/downspout-go/downspout/tuple"
)

// A Detection is how a sample is best read.
type Detection struct {
	// Bolt has the format, and the envelope and fields if they are needed.
	Bolt Bolt
	// Doubts are what the sample leaves open, as sentences for the user.
	Doubts []string

	zoneless bool
}

// Detect finds the formats, among those given or else the presets, that read the most of the messages.
// It reports false if none reads any. An error is a mistake in one of the given formats.
func Detect(messages, formats []string) (Detection, bool, error) {
	if len(formats) == 0 {
		formats = format.Presets()
	}
	for _, text := range formats {
		if _, err := format.Compile(text, format.Options{Zone: time.UTC}); err != nil {
			return Detection{}, false, err
		}
	}
	readings, envelope := unwrap(events(messages), formats, nil)
	best := readings[0]
	if best.score == 0 {
		return Detection{}, false, nil
	}
	d := Detection{Bolt: Bolt{Envelope: envelope}}
	chosen := choose(readings)
	for _, r := range chosen {
		d.Bolt.Format = append(d.Bolt.Format, r.text)
	}
	for _, rival := range readings[1:] {
		if rival.score == best.score && rival.count(requestLike) > 0 && !slices.Contains(chosen, rival) && !rival.layout.Headed {
			d.doubt("The sample fits %s as well as it fits %s. Check the rows, or choose with --format.", rival.layout.Name, best.layout.Name)
		}
	}
	if best.survey != nil {
		d.Bolt.Fields = best.survey.fields(&d)
	}
	d.doubtLines(chosen)
	return d, true, nil
}

func (d *Detection) doubt(text string, args ...any) {
	d.Doubts = append(d.Doubts, fmt.Sprintf(text, args...))
}

// events cuts messages as the bolt does.
func events(messages []string) (lines [][]byte) {
	for _, text := range messages {
		parts := [][]byte{bytes.TrimPrefix([]byte(text), byteOrderMark)}
		if !format.IsDocument(parts[0]) {
			parts = bytes.FieldsFunc(parts[0], func(c rune) bool { return c == '\n' || c == '\r' })
		}
		for _, part := range parts {
			items, isArray := format.Items(nil, part)
			if part = trimmed(part); part != nil && !isArray {
				lines = append(lines, part)
			}
			for i := 0; isArray && i < len(items); i++ {
				event, _ := items[i].In(part, new([]byte))
				lines = append(lines, event)
			}
		}
	}
	return lines
}

// unwrap returns every format's reading, the best first, inside the envelopes that give the best one.
func unwrap(lines [][]byte, formats, outer []string) (readings []*reading, envelope []string) {
	const deepest = 3
	for _, text := range formats {
		readings = append(readings, read(text, lines))
	}
	slices.SortStableFunc(readings, func(a, b *reading) int { return b.score - a.score })
	envelope = outer
	for _, name := range format.Envelopes {
		open, _ := format.NewEnvelope(name, "") // The name is its own.
		var inner [][]byte
		for _, line := range lines {
			if line, err := open(line); err == nil && trimmed(line) != nil {
				inner = append(inner, bytes.Clone(trimmed(line)))
			}
		}
		if 2*len(inner) > len(lines) && len(outer) < deepest {
			found, around := unwrap(inner, formats, append(slices.Clip(outer), name))
			// A format that fits with the envelope left on has taken it into its first field, unless it skips that.
			tied := found[0].score == readings[0].score && len(envelope) == len(outer) && readings[0].text != "haproxy"
			if found[0].score > readings[0].score || tied {
				readings, envelope = found, around
			}
		}
	}
	return readings, envelope
}

// choose returns the best reading, and others for lines that only they fit, as after a change of format.
func choose(readings []*reading) []*reading {
	chosen := readings[:1:1]
	for _, r := range readings[1:] {
		adds := false
		for i, grade := range r.grades {
			adds = adds || grade == exact && bestAt(chosen, i).grades[i] < exact
		}
		if adds && !r.layout.Open && !chosen[0].layout.Open {
			chosen = append(chosen, r)
		}
	}
	slices.SortStableFunc(chosen, func(a, b *reading) int { return b.count(exact) - a.count(exact) })
	return chosen
}

func bestAt(readings []*reading, line int) *reading {
	return slices.MaxFunc(readings, func(a, b *reading) int { return a.grades[line] - b.grades[line] })
}

func (d *Detection) doubtLines(chosen []*reading) {
	var longer []int
	for i := range chosen[0].grades {
		if bestAt(chosen, i).rests[i] != nil {
			longer = append(longer, i)
		}
	}
	if len(longer) > 0 {
		if r := bestAt(chosen, longer[0]); r.layout.Preset {
			d.doubt("%d of the lines go on after the last field of %s, as with %s. Nothing says what that is, so it is not stored. "+
				"To keep it, give the server's own format with --nginx-conf or --format.", len(longer), r.layout.Name, tuple.Quote(r.rests[longer[0]]))
		}
	}
	if d.zoneless || slices.ContainsFunc(chosen, func(r *reading) bool { return r.zoneless }) {
		d.doubt("Times have no zone, and are read as UTC. If they are local, add --set bolts.parse.zone=Europe/Berlin or the like.")
	}
	if slices.ContainsFunc(chosen, func(r *reading) bool { return r.text == "main" && !r.forwarded }) {
		d.doubt("The last quoted value is taken for X-Forwarded-For, as in nginx's stock config, but no line has an address there. " +
			"If it is something else, give the server's own format with --nginx-conf or --format.")
	}
}
