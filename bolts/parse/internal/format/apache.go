package format

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// apacheDirective matches % with its conditions, its {argument} and its letter.
var apacheDirective = regexp.MustCompile(`%([<>!\d,]*)(?:\{([^}]*)\})?[<>]?(\^\w\w|[a-zA-Z%])`)

// apacheVariables gives directives the names of nginx's variables, where it has one.
var apacheVariables = map[string]string{
	"a": "remote_addr", "{c}a": "peer_addr", "A": "server_addr", "b": "body_bytes_sent", "B": "body_bytes_sent",
	"D": "duration_us", "{us}T": "duration_us", "{ms}T": "duration_ms", "T": "duration_s", "{s}T": "duration_s",
	"{ns}T": "duration_ns", "{fracsec}T": "duration_s",
	"f": "request_filename", "h": "remote_addr", "{c}h": "peer_host", "H": "server_protocol", "I": "request_length",
	"k": "connection_requests", "l": "remote_ident", "L": "log_id", "{c}L": "connection_log_id", "m": "request_method",
	"O": "bytes_sent", "p": "server_port", "{canonical}p": "server_port", "{local}p": "local_port", "{remote}p": "remote_port",
	"P": "pid", "{pid}P": "pid", "{tid}P": "tid", "{hextid}P": "tid", "q": "marked_query", "r": "request", "R": "handler",
	"s": "status", "S": "bytes_transferred", "u": "remote_user", "U": "document_uri", "v": "server_name", "V": "host",
	"X": "connection_status", "^FB": "first_byte_us",
}

// apachePrefixes start the names of the directives that are named by their argument.
var apachePrefixes = map[string]string{
	"i": "http_", "o": "sent_http_", "C": "cookie_", "e": "", "n": "", "x": "", "c": "ssl_", "^ti": "trailer_", "^to": "sent_trailer_",
}

// compileApache compiles a LogFormat or CustomLog directive, Tomcat's pattern, or the string of one.
func compileApache(text string, options Options) (*Layout, error) {
	name, format, err := "the Tomcat format", "", error(nil)
	tomcat := tomcatSign.MatchString(text)
	if tomcat {
		format = tomcatString(text)
	} else if name, format, err = apacheString(text); err != nil {
		return nil, err
	}
	pieces, spelling, err := apachePieces(withoutLineBreaks(format), tomcat, options.Unit)
	if err != nil {
		return nil, err
	}
	l, _, err := joinedTemplate(name, pieces[0].after, pieces[1:], false)
	if err != nil {
		return nil, err
	}
	// Beside %T, the line itself tells which Tomcat wrote it.
	inDoubt := tomcat && strings.Contains(format, "%D") || labelledMillis.MatchString(format)
	if inDoubt && options.Unit == "" && l.find("duration_s") == nil {
		return nil, errTomcatUnit
	}
	l.deriveDuration()
	l.deriveQuery()
	l.deriveSpelledTime(spelling, options.Zone)
	return l.addCommon(), nil
}

// apachePieces returns a format's pieces, of which the first holds only the text before the first directive, and the
// Go layout of its time, if it spells one of its own. Unit is that of %D, or "".
func apachePieces(text string, tomcat bool, unit string) (pieces []piece, spelling string, err error) {
	fixed, matches := apacheDirective.Split(text, -1), apacheDirective.FindAllStringSubmatch(text, -1)
	pieces = []piece{{after: fixed[0]}}
	for i, match := range matches {
		last, argument, letter := &pieces[len(pieces)-1], match[2], match[3]
		p := piece{after: fixed[i+1]}
		argument = strings.TrimPrefix(strings.TrimPrefix(argument, "begin:"), "end:")
		prefix, named := apachePrefixes[letter]
		if own, differs := tomcatPrefixes[letter]; tomcat && differs {
			prefix, named = own, true
		}
		directive := letter
		if argument != "" {
			directive = "{" + argument + "}" + letter
		}
		switch {
		case letter == "%":
			last.after += "%" + p.after
			continue
		case letter == "t" && argument == "":
			last.after += "["
			p = piece{"time_local", "]" + p.after, timeLocalWidth}
		case letter == "t" && slices.Contains([]string{"sec", "msec", "usec", "%s"}, argument):
			p.name = "msec"
		case letter == "t" && last.name == "msec" && last.after == "." && strings.HasSuffix(argument, "_frac"):
			last.after = p.after
			continue
		case letter == "t":
			if tomcat && !strings.HasSuffix(argument, "_frac") {
				argument = javaTimeCodes.Replace(argument)
			}
			part, err := goTimeLayout(argument)
			if err != nil {
				return nil, "", err
			}
			if last.name == spelledTime { // One time is often written by several directives.
				spelling += last.after + part
				last.after, last.width = p.after, shortestTime(spelling)
				continue
			}
			if p.name, p.width = "other_time", shortestTime(part); spelling == "" {
				p.name, spelling = spelledTime, part
			}
		case named && argument != "":
			p.name = prefix + FieldName(argument)
		case tomcat && tomcatVariables[directive] != "":
			p.name = tomcatVariables[directive]
		case directive == "D" && unit != "":
			p.name = "duration_" + unit
		case directive == "h" && strings.Contains(text, "%a"):
			p.name = "remote_host"
		case directive == "s" && !strings.Contains(match[0], ">") && strings.Contains(text, "%>s"):
			p.name = "original_status"
		default:
			p.name = apacheVariables[directive]
		}
		if p.name == "" {
			return nil, "", fmt.Errorf("%s is not a directive of Apache's LogFormat", match[0])
		}
		pieces = append(pieces, p)
	}
	return pieces, spelling, nil
}

// apacheString returns the format that is in a directive, or in quotes, or bare.
func apacheString(text string) (name, format string, err error) {
	name, trimmed := "the Apache format", strings.TrimSpace(strings.NewReplacer("\\\r\n", "", "\\\n", "").Replace(text))
	place := 0
	switch keyword := strings.ToLower(strings.Fields(trimmed + " .")[0]); {
	case keyword == "logformat":
		place = 1
	case keyword == "customlog":
		place = 2
	case !strings.HasPrefix(trimmed, `"`) || !isQuotedPieces(trimmed) && !strings.Contains(trimmed, `\"`):
		return name, strings.NewReplacer(`\"`, `"`, `\t`, "\t").Replace(trimmed), nil
	}
	words, err := configWords(trimmed)
	if err != nil {
		return "", "", err
	}
	if len(words) <= place || len(words) > place+2 {
		return "", "", errors.New("give one directive, with its format in quotes; several formats are items of a list")
	}
	if place == 1 && len(words) == 3 {
		name = "LogFormat " + words[2]
	}
	return name, words[place], nil
}

// deriveDuration derives request_time from the most precise of a format's durations.
func (l *Layout) deriveDuration() {
	if whole := l.find("duration_s"); whole != nil {
		slot := whole.Slot
		l.derive("request_time", func(r *Record) span {
			// Only Tomcat 9 and older write %T with a fraction, and their %D is not in microseconds.
			if text, value := r.get(slot); bytes.IndexByte(text, '.') >= 0 {
				return value
			}
			return span{}
		})
	}
	for _, unit := range slices.Backward(Units) {
		if l.find("duration_"+unit) != nil {
			l.derive("request_time", from(l.hide("duration_"+unit), secondsFrom(unit)))
		}
	}
}

// deriveQuery derives query from one that is logged with its question mark.
func (l *Layout) deriveQuery() {
	if l.find("marked_query") != nil {
		l.derive("query", from(l.hide("marked_query"), queryOf))
	}
}
