package parse

import (
	"net/netip"
	"regexp"
	"slices"
	"time"

	"github.com/downspout-go/downspout/bolts/parse/internal/format"
	"github.com/downspout-go/downspout/tuple"
)

// What one line adds to a format's score.
const (
	exact = 1000
	// requestLike is a line that names its own values, and has those of a request, each of which adds one.
	// A format that was made for it is better.
	requestLike = 900
	// loose is a line that is cut or goes on. Up to half as much again is added for the part that fits.
	loose = 500
	// otlpRecord is one of OpenTelemetry's taken as it is. Reading a request in its body is better.
	otlpRecord = 400
	// other is a line that names its own values, and is no request: maybe a server's own message, or an envelope.
	other = 1
)

// A reading is what one format makes of the lines.
type reading struct {
	text    string
	layout  *format.Layout
	score   int
	grades  []int
	headers int
	rests   [][]byte // of the lines that go on after the last field
	survey  *survey  // of the keys, if fields are to be chosen from them

	answered  int  // how many lines have a status
	timed     bool // a line has a time
	zoneless  bool // a time has no zone
	ported    bool // a line has the server's port
	forwarded bool // a line has an address in X-Forwarded-For
}

// count returns the number of lines with at least the given grade.
func (r *reading) count(least int) (lines int) {
	for _, grade := range r.grades {
		if grade >= least {
			lines++
		}
	}
	return lines
}

func read(text string, layouts []*format.Layout, lines [][]byte) *reading {
	r := &reading{text: text, layout: layouts[0], grades: make([]int, len(lines)), rests: make([][]byte, len(lines))}
	if slices.Contains([]string{"json", "logfmt", "csv"}, r.layout.Name) {
		r.survey = new(survey)
	}
	for _, layout := range layouts {
		r.scan(layout, lines)
	}
	for _, grade := range r.grades {
		r.score += grade
	}
	if r.count(loose) > 0 {
		r.score += r.headers * requestLike
		return r
	}
	blanks := 0
	for _, line := range lines {
		if line == nil {
			blanks++
		}
	}
	if 2*r.count(other) < len(lines)-blanks { // Any prose has a few lines that pass for CSV.
		r.score = 0
	}
	return r
}

func (r *reading) scan(layout *format.Layout, lines [][]byte) {
	var values []format.Value
	for _, value := range slices.Clone(layout.Values) {
		if !value.Hidden {
			bound, _ := layout.Bind(value.Name, false)
			values = append(values, bound)
		}
	}
	// Any extended log with tabs would fit cloudfront, whose values are encoded in a way of its own.
	edge, _ := layout.Bind("x_edge_location", false)
	record, header, p := layout.NewRecord(), format.Header{}, newProbe()
	for i, line := range lines {
		if line == nil || layout.Name == "logfmt" && !isLogfmt(line) {
			continue
		}
		if layout.Headed {
			record.UseHeader(header, int64(i+1))
		}
		fit, err := record.Scan(line)
		if fit == format.NewHeader {
			header = record.Header()
			r.headers++
		}
		best := exact
		if err != nil && !layout.Preset {
			if read, _ := record.Rescan(line); read {
				fit, err, best = format.Exact, nil, exact-1
			}
		}
		if err != nil || fit == format.NewHeader || fit == format.Skipped || r.grades[i] == exact {
			continue
		}
		if _, kind := record.Get(edge.Slot); layout.Name == "cloudfront" && kind < format.Text {
			continue
		}
		grade := r.grade(record, values, p)
		if grade == exact && fit != format.Exact {
			grade = loose + loose/2*record.Reached/len(line)
		} else if fit != format.Exact {
			grade = 0
		}
		if grade = min(grade, best); grade < r.grades[i] { // Another of the format's layouts has done better.
			continue
		}
		r.grades[i] = grade
		r.rests[i] = nil
		if grade > 0 && fit == format.Longer {
			r.rests[i] = line[record.Reached:]
		}
	}
}

var twoPairs = regexp.MustCompile(`^\s*[\w.@/-]+=("(\\.|[^"\\])*"|([^\s|]*[^\s|,;])?) +([\w.@/-]+ +)*[\w.@/-]+=`)

// isLogfmt is stricter than the scanner, to which any line with an equals sign in its first word is logfmt. Pairs that
// are parted by bars, commas or semicolons are not.
func isLogfmt(line []byte) bool { return twoPairs.Match(line) }

// grade judges the values of a line that has been scanned.
func (r *reading) grade(record *format.Record, values []format.Value, p *probe) int {
	known := 0
	for _, value := range values {
		text, kind := record.Get(value.Slot)
		if format.IsDash(text) {
			text = nil
		}
		if r.survey != nil && kind != format.Absent {
			r.survey.add(value, text, p)
		}
		if len(text) == 0 {
			continue
		}
		r.ported = r.ported || value.Name == "server_port"
		if value.Name == "status" {
			r.answered++
		}
		switch fits := p.fits(value.Type, text) || value.Name == "request_time" && isDuration(text); {
		case !fits && r.survey == nil:
			return 0
		case fits && value.Name == tuple.TimeField:
			r.timed = true
			r.zoneless = r.zoneless || p.lacksZone(text)
		case value.Name == "http_x_forwarded_for":
			first, _ := format.NextItem(text)
			_, err := netip.ParseAddr(string(first))
			r.forwarded = r.forwarded || err == nil
		case fits && value.Name != tuple.ExtraField:
			known++
		}
	}
	switch {
	case r.layout.Name == "otlp":
		return otlpRecord
	case r.survey == nil:
		return exact
	case known >= 2:
		return requestLike + known
	}
	return other
}

func isDuration(text []byte) bool {
	return appendDuration(tuple.NewColumn(tuple.Field{Type: tuple.Float}), text) == nil
}

// A probe tries text as values of each type.
type probe struct {
	columns        map[tuple.Type]*tuple.Column
	utc, elsewhere tuple.Converter
}

func newProbe() *probe {
	return &probe{columns: map[tuple.Type]*tuple.Column{}, elsewhere: tuple.Converter{Zone: time.FixedZone("", 3600)}}
}

// fits reports whether text is a value of type t. Lists and JSON are left for the bolt to judge.
func (p *probe) fits(t tuple.Type, text []byte) bool {
	if t == tuple.String || t == tuple.JSON || t.IsList() {
		return true
	}
	if p.columns[t] == nil {
		p.columns[t] = tuple.NewColumn(tuple.Field{Type: t})
	}
	p.columns[t].Truncate(0)
	return p.utc.Parse(p.columns[t], text) == nil
}

// lacksZone reports whether text is a time whose instant depends on the zone that it is read in.
func (p *probe) lacksZone(text []byte) bool {
	if !p.fits(tuple.Time, text) {
		return false
	}
	times := p.columns[tuple.Time]
	return p.elsewhere.Parse(times, text) == nil && !times.Time(0).Equal(times.Time(1))
}
