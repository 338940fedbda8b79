package format

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/downspout-go/downspout/internal/suggest"
)

// Options are what some formats need besides their text.
type Options struct {
	Zone      *time.Location
	Header    []string // the columns of lines that no header line comes before
	Separator byte     // of CSV; zero means the one that the header line has
}

// Compile returns the layouts of a preset or a pasted format, to be tried in turn.
func Compile(text string, options Options) ([]*Layout, error) {
	name := strings.ReplaceAll(strings.ToLower(strings.TrimSpace(text)), "-", "_")
	if preset, known := presets[name]; known {
		layouts := preset(options)
		for _, l := range layouts {
			l.Name, l.Preset = name, !l.Keyed()
		}
		return layouts, nil
	}
	var l *Layout
	var err error
	switch {
	case strings.Contains(text, "(?P<") || strings.Contains(text, "(?<"):
		l, err = compileRegex(strings.TrimRight(text, "\r\n"))
	case nginxVariable.MatchString(text) && !strings.HasPrefix(name, "customlog") || strings.HasPrefix(name, "log_format"):
		l, err = compileNginx(text)
	case apacheDirective.MatchString(text):
		l, err = compileApache(text, options.Zone)
	default:
		err = fmt.Errorf("%q is no preset, and has no $variable, %%directive or (?P<name>group); %s", text, suggest.Hint(name, Presets()))
	}
	return []*Layout{l}, err
}

// A Guesser finds the preset that a rejected line fits. The zero Guesser is ready for one goroutine.
type Guesser struct{ records []*Record }

// Guess returns the name of a preset of access logs that fits line exactly, or "".
func (g *Guesser) Guess(line []byte) string {
	if g.records == nil {
		for _, name := range Presets() {
			layouts, _ := Compile(name, Options{}) // A preset cannot fail.
			for _, l := range layouts {
				if !l.Open {
					g.records = append(g.records, l.NewRecord())
				}
			}
		}
	}
	for _, r := range g.records {
		if fit, err := r.Scan(line); err == nil && fit == Exact {
			return r.layout.Name
		}
	}
	return ""
}

// Presets returns the names of the formats that need not be pasted.
func Presets() []string { return slices.Sorted(maps.Keys(presets)) }
