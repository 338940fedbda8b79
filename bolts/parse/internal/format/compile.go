package format

import (
	"fmt"
	"maps"
	"regexp"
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
	Unit      string   // of Apache's %D, as one of the Units, or ""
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
	for _, other := range foreignSyntaxes {
		if other.sign.MatchString(text) {
			return nil, fmt.Errorf("it is %s, which cannot be pasted; write it with nginx's $variables, or as a regular expression "+
				"with (?P<name>groups)", other.name)
		}
	}
	var l *Layout
	var err error
	switch {
	case strings.Contains(text, "(?P<") || strings.Contains(text, "(?<"):
		l, err = compileRegex(strings.TrimRight(text, "\r\n"))
	case strings.HasPrefix(name, "log_format") && !strings.HasPrefix(strings.TrimSpace(text), "log-format"):
		l, err = compileNginx(text)
	case haproxySign.MatchString(text):
		return compileHAProxy(text)
	case envoyOperator.MatchString(text):
		l, err = compileEnvoy(text, options.Zone)
	case nginxVariable.MatchString(text) && !strings.HasPrefix(name, "customlog") && !strings.HasPrefix(name, "<valve"):
		l, err = compileNginx(text)
	case apacheDirective.MatchString(text), tomcatSign.MatchString(text):
		l, err = compileApache(text, options)
	default:
		err = fmt.Errorf("%q is no preset, and has no $variable, %%directive or (?P<name>group); %s", text, suggest.Hint(name, Presets()))
	}
	return []*Layout{l}, err
}

// foreignSyntaxes are other programs' ways to write a format. Some would pass for Apache's or nginx's, and be misread.
var foreignSyntaxes = []struct {
	name string
	sign *regexp.Regexp
}{
	{"a grok pattern", regexp.MustCompile(`%\{[A-Z][A-Z0-9_]+(:[\w.@\[\]]+){0,2}\}([^a-zA-Z^<>]|$)`)},
	{"a dissect pattern", regexp.MustCompile(`%\{[a-z_.]+\}[ "\]][^%]*%\{[a-z_.]+\}([^a-zA-Z^<>]|$)`)},
	{"a Squid logformat", regexp.MustCompile(`%ts\.%03tu|%[<>]st\b|%>?Hs\b.*%rm\b|%rm %ru\b`)},
	{"a Gunicorn format", regexp.MustCompile(`%\([a-zA-Z]\)s`)},
	{"a Go template", regexp.MustCompile(`\{\{\s*\.\w`)},
	{"a Caddy template", regexp.MustCompile(`\{request>\w`)},
	{"a morgan format", regexp.MustCompile(`(^|\s):(remote-addr|method :url)\b`)},
	{"an API Gateway format", regexp.MustCompile(`\$context\.\w`)},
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
