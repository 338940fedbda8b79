package parse

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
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

// sampleOptions compile a format for a sample. The unit plays no part in whether a line fits.
var sampleOptions = format.Options{Zone: time.UTC, Unit: "us"}

// A sampler tries formats on the lines of a sample.
type sampler struct {
	formats []string
	layouts map[string][]*format.Layout // by format
	isOTLP  bool
}

// Detect finds the formats, among those given or else the presets, that read the most of the messages.
// It reports false if none reads any, and may then say why in Doubts. An error is a mistake in one of the given formats.
func Detect(messages, formats []string) (Detection, bool, error) {
	lines, isOTLP := events(messages)
	s := sampler{isOTLP: isOTLP, layouts: map[string][]*format.Layout{}}
	if len(formats) == 0 {
		formats = format.Presets()
	}
	for _, text := range formats {
		_, text = cutEnvelopes(text) // They are found again.
		layouts, err := format.Compile(text, sampleOptions)
		if err != nil {
			return Detection{}, false, err
		}
		s.formats = append(s.formats, text)
		s.layouts[text] = layouts
	}
	var d Detection
	found := s.unwrap(lines, unwrapping{})
	best := found.readings[0]
	if best.score == 0 {
		d.explainFailure(messages)
		return d, false, nil
	}
	chosen := choose(found.readings)
	for _, rival := range found.readings[1:] {
		if rival.score == best.score && rival.count(requestLike) > 0 && !slices.Contains(chosen, rival) && !rival.layout.Headed {
			d.doubt("The sample fits %s as well as it fits %s. Check the rows, or choose with --format.", rival.layout.Name, best.layout.Name)
		}
	}
	if best.survey != nil {
		d.Bolt.Fields = best.survey.fields(&d)
	}
	if best.layout.Name == "otlp" {
		d.Bolt.Fields = requestFields(lines)
	}
	d.doubtLines(chosen)
	d.write(append([]unwrapping{{chosen, found.envelope, found.values}}, s.others(lines, chosen)...))
	return d, true, nil
}

// others returns the formats of the lines that none of chosen reads because they are in other envelopes.
func (s *sampler) others(lines [][]byte, chosen []*reading) (more []unwrapping) {
	rest := slices.Clone(lines)
	for !chosen[0].layout.Open {
		for i := range rest {
			if bestAt(chosen, i).grades[i] > 0 {
				rest[i] = nil
			}
		}
		found := s.unwrap(rest, unwrapping{})
		if best := found.readings[0]; best.layout.Open || best.count(exact) == 0 {
			break
		}
		chosen = choose(found.readings)
		more = append(more, unwrapping{chosen, found.envelope, found.values})
	}
	return more
}

// write sets the bolt's formats and envelopes.
func (d *Detection) write(groups []unwrapping) {
	var values []string
	timed := isListed(d.Bolt.Fields, tuple.TimeField)
	for _, group := range groups {
		prefix := ""
		if len(groups) == 1 {
			d.Bolt.Envelope = group.envelope
		} else if len(group.envelope) > 0 {
			prefix = strings.Join(group.envelope, " > ") + " > "
		}
		for _, r := range group.readings {
			d.Bolt.Format = append(d.Bolt.Format, prefix+r.text)
			timed = timed || r.timed
		}
		values = append(values, group.values...)
	}
	for _, name := range keptValues {
		if slices.Contains(values, name) && (name != tuple.TimeField || !timed) {
			d.Bolt.EnvelopeFields = append(d.Bolt.EnvelopeFields, Field{Name: name})
		}
	}
}

func (d *Detection) doubt(text string, args ...any) {
	d.Doubts = append(d.Doubts, fmt.Sprintf(text, args...))
}

// explainFailure says why no format fits, if the first message shows that.
func (d *Detection) explainFailure(messages []string) {
	if len(messages) == 0 {
		return
	}
	first, err := new(inflater).open([]byte(messages[0]))
	if err == nil && !isText(first) {
		err = cmp.Or(describeBinary(first), errBinary)
	}
	if err != nil {
		d.doubt("%s\ninit takes a schema's file as --schema, and a registry as --registry", err)
	} else if start := strings.TrimSpace(string(first)); start == "[" || start == "{" {
		d.doubt("the sample is JSON on several lines; a file needs each event on a line of its own, as jq -c writes them")
	}
}

// readAll returns every format's reading of the lines, the best first.
func (s *sampler) readAll(lines [][]byte) (readings []*reading) {
	for _, text := range s.formats {
		if text != "otlp" || s.isOTLP || len(s.formats) == 1 {
			readings = append(readings, read(text, s.layouts[text], lines))
		}
	}
	// A server's own messages, such as those at its start, are JSON too. They do not count against its preset.
	for _, general := range readings {
		for _, r := range readings {
			if general.layout.Open && general.layout.JSON && r.layout.JSON && !r.layout.Open && 2*r.count(exact) > general.answered {
				general.score = min(general.score, r.score-1)
			}
		}
	}
	slices.SortStableFunc(readings, func(a, b *reading) int { return b.score - a.score })
	return readings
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
	if slices.ContainsFunc(chosen, func(r *reading) bool { return r.text == "vhost_combined" && !r.ported }) {
		d.doubt("The first word is taken for the host, and the second for the client. " +
			"If they are something else, give the server's own format with --nginx-conf or --format.")
	}
	if slices.ContainsFunc(chosen, func(r *reading) bool { return r.text == "main" && !r.forwarded }) {
		d.doubt("The last quoted value is taken for X-Forwarded-For, as in nginx's stock config, but no line has an address there. " +
			"If it is something else, give the server's own format with --nginx-conf or --format.")
	}
}
