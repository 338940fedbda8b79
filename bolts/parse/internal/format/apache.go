package format

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
)

// apacheDirective matches % with its conditions, its {argument} and its letter.
var apacheDirective = regexp.MustCompile(`%([<>!\d,]*)(?:\{([^}]*)\})?[<>]?(\^\w\w|[a-zA-Z%])`)

// apacheVariables gives directives the names of nginx's variables, where it has one.
var apacheVariables = map[string]string{
	"a": "remote_addr", "{c}a": "peer_addr", "A": "server_addr", "b": "body_bytes_sent", "B": "body_bytes_sent",
	"D": "duration_us", "{us}T": "duration_us", "{ms}T": "duration_ms", "T": "duration_s", "{s}T": "duration_s",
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

// spelledTime is the name of a time in a spelling of the user's own.
const spelledTime = "time_spelled"

// compileApache compiles a LogFormat or CustomLog directive, or its string.
func compileApache(text string, zone *time.Location) (*Layout, error) {
	name, text, err := apacheString(text)
	if err != nil {
		return nil, err
	}
	pieces := []piece{{}} // The first holds only the text before the first directive.
	var spelling string
	fixed, matches := apacheDirective.Split(text, -1), apacheDirective.FindAllStringSubmatch(text, -1)
	pieces[0].after = fixed[0]
	for i, match := range matches {
		last, argument, letter := &pieces[len(pieces)-1], match[2], match[3]
		p := piece{after: fixed[i+1]}
		argument = strings.TrimPrefix(strings.TrimPrefix(argument, "begin:"), "end:")
		prefix, named := apachePrefixes[letter]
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
			part, err := goTimeLayout(argument)
			if err != nil {
				return nil, err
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
		case argument != "":
			p.name = apacheVariables["{"+argument+"}"+letter]
		case letter == "h" && strings.Contains(text, "%a"):
			p.name = "remote_host"
		case letter == "s" && !strings.Contains(match[0], ">") && strings.Contains(text, "%>s"):
			p.name = "original_status"
		default:
			p.name = apacheVariables[letter]
		}
		if p.name == "" {
			return nil, fmt.Errorf("%s is not a directive of Apache's LogFormat", match[0])
		}
		pieces = append(pieces, p)
	}
	l, _, err := joinedTemplate(name, pieces[0].after, pieces[1:], false)
	if err != nil {
		return nil, err
	}
	l.addApache(spelling, zone)
	return l.addCommon(), nil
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

// addApache derives the values that Apache writes in ways of its own.
func (l *Layout) addApache(spelling string, zone *time.Location) {
	for i, unit := range []string{"duration_us", "duration_ms", "duration_s"} {
		if l.find(unit) != nil {
			l.derive("request_time", from(l.hide(unit), seconds(6-3*i)))
		}
	}
	if l.find("marked_query") != nil {
		l.derive("query", from(l.hide("marked_query"), queryOf))
	}
	if l.find(spelledTime) != nil && l.find("msec") == nil && l.find("time_local") == nil && isWholeTime(spelling) {
		l.derive("time", from(l.hide(spelledTime), func(r *Record, text []byte, whole span) span {
			t, err := time.ParseInLocation(spelling, string(text), cmp.Or(zone, time.UTC))
			if err != nil {
				return whole // Converting it will say what is wrong.
			}
			return r.made(t.UTC().AppendFormat(r.room(), time.RFC3339Nano))
		}))
	}
}

var (
	strftimeCode = regexp.MustCompile(`%.`)
	goTimeParts  = map[string]string{
		"%a": "Mon", "%A": "Monday", "%b": "Jan", "%B": "January", "%d": "02", "%D": "01/02/06", "%e": "_2", "%F": "2006-01-02",
		"%h": "Jan", "%H": "15", "%I": "03", "%j": "002", "%m": "01", "%M": "04", "%p": "PM", "%R": "15:04", "%S": "05",
		"%T": "15:04:05", "%X": "15:04:05", "%y": "06", "%Y": "2006", "%z": "-0700", "%Z": "MST", "%%": "%",
		"msec_frac": "000", "usec_frac": "000000",
	}
	sampleTime = time.Date(2026, time.May, 11, 13, 14, 0, 0, time.UTC) // Its names are the shortest.
)

// goTimeLayout translates the argument of %{...}t.
func goTimeLayout(strftime string) (layout string, err error) {
	if part, known := goTimeParts[strftime]; known {
		return part, nil
	}
	layout = strftimeCode.ReplaceAllStringFunc(strftime, func(code string) string {
		if goTimeParts[code] == "" {
			err = fmt.Errorf("the time code %s cannot be read; log the time with %%t or %%{msec}t", code)
		}
		return goTimeParts[code]
	})
	return layout, err
}

func shortestTime(layout string) int { return len(sampleTime.Format(layout)) - 1 }

// isWholeTime reports whether layout tells an instant. A zone's abbreviation does not: most name several zones.
func isWholeTime(layout string) bool {
	t, err := time.Parse(layout, sampleTime.Format(layout))
	return err == nil && t.Equal(sampleTime) && (!strings.Contains(layout, "MST") || strings.Contains(layout, "-0700"))
}
