package deadletter

import (
	"regexp"
	"strings"
	"time"
)

// maxCause keeps a server's long error from filling a log line or a table.
const maxCause = 200

var (
	// varying matches what differs between two letters with one cause: a quoted text, which may be cut short, or a
	// word with a digit in it. An apostrophe in a word opens no quotation.
	varying = regexp.MustCompile(`(?:field|column|key|stream|format) "[^"]*"` +
		`|"(?:[^"\\]|\\.)*"?|\B'(?:[^'\\]|\\.)*'?|[^\s"'(),;]*\d[^\s"'(),;]*`)
	// constant matches those of them that come from the config or the code: a name, a type, or the place of a panic.
	constant = regexp.MustCompile(`^\w+ "|^(?:[A-Z][A-Za-z]+-?\d{1,3}|\S+\.go:\d+)[.:]?$`)
)

// Cause returns the reason without the values in it. Letters that one fix would mend have the same cause, and it
// is fit for the log.
func (l Letter) Cause() string {
	line, _, _ := strings.Cut(l.Reason, "\n")
	cause := varying.ReplaceAllStringFunc(line, func(match string) string {
		switch {
		case constant.MatchString(match):
			return match
		case match[0] == '"' || match[0] == '\'':
			return `"…"`
		default:
			return "#" + match[len(strings.TrimRight(match, ".:")):]
		}
	})
	return strings.ToValidUTF8(cause[:min(len(cause), maxCause)], "")
}

// A Filter chooses dead letters. The zero Filter chooses them all.
type Filter struct {
	// Component is the name of the one that rejected them.
	Component string `json:"component,omitempty"`
	// Cause is all or a part of their cause.
	Cause string `json:"cause,omitempty"`
	// Since is the earliest time at which they were rejected.
	Since time.Time `json:"since,omitzero"`
}

// Matches reports whether the filter chooses a letter.
func (f Filter) Matches(l Letter) bool {
	return (f.Component == "" || f.Component == l.Component) && !l.Time.Before(f.Since) &&
		(f.Cause == "" || strings.Contains(l.Cause(), f.Cause))
}
