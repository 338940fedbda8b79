package format

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"github.com/downspout-go/downspout/internal/suggest"
)

// An Envelope returns the line that a collector has wrapped. The result lasts until the next call.
type Envelope func(wrapped []byte) ([]byte, error)

var (
	errNotSyslog  = errors.New("it has no syslog header")
	errNotCRI     = errors.New("it does not start with a time, a stream and F, as a CRI line does")
	errNotCompose = errors.New("it does not start with a service's name and |, as a Docker Compose line does")
	errPartial    = errors.New("it is one part of a long line that the container runtime has split")
)

// Envelopes are the names of the envelopes. Of two that may fit one line, the stricter comes first.
var Envelopes = []string{"syslog", "docker", "cri", "compose", "json"}

// NewEnvelope returns the named envelope, for one goroutine. Key is where a json envelope holds its line.
func NewEnvelope(name, key string) (Envelope, error) {
	switch strings.ToLower(name) {
	case "syslog":
		return syslogMessage, nil
	case "cri":
		return criMessage, nil
	case "compose":
		return composeMessage, nil
	case "docker":
		open := jsonEnvelope("log")
		return func(wrapped []byte) ([]byte, error) {
			line, err := open(wrapped)
			if err == nil && !bytes.HasSuffix(line, []byte("\n")) {
				return nil, errPartial
			}
			return line, err
		}, nil
	case "json":
		if key != "" {
			return jsonEnvelope(key), nil
		}
		return jsonEnvelope("message", "log"), nil
	}
	return nil, fmt.Errorf("there is no envelope %q; %s", name, suggest.Hint(name, Envelopes))
}

func jsonEnvelope(keys ...string) Envelope {
	l := newJSON()
	l.take("line", keys...)
	record, slot := l.NewRecord(), l.find("line").Slot
	return func(wrapped []byte) ([]byte, error) {
		if _, err := record.Scan(wrapped); err != nil {
			return nil, errors.New(err.Error()) // The scanner reuses its error.
		}
		line, kind := record.Get(slot)
		if kind < Text {
			return nil, fmt.Errorf("it has no key %s", strings.Join(keys, " or "))
		}
		return line, nil
	}
}

// cutWords returns the last of the first count words of line, and what follows its space.
func cutWords(line []byte, count int) (word, rest []byte) {
	for rest = line; count > 0; count-- {
		word, rest, _ = bytes.Cut(bytes.TrimLeft(rest, " "), []byte(" "))
	}
	return word, rest
}

func startsWithDate(line []byte) bool {
	return len(line) > 10 && isDigit(line[0]) && line[4] == '-' && line[10] == 'T'
}

func criMessage(line []byte) ([]byte, error) {
	switch tag, rest := cutWords(line, 3); {
	case !startsWithDate(line):
	case string(tag) == "F":
		return rest, nil
	case string(tag) == "P":
		return nil, errPartial
	}
	return nil, errNotCRI
}

func composeMessage(line []byte) ([]byte, error) {
	if bar, rest := cutWords(line, 2); string(bar) == "|" {
		return rest, nil
	}
	return nil, errNotCompose
}

// syslogMessage reads RFC 5424 and RFC 3164, as they are sent or as a syslog daemon saves them.
func syslogMessage(line []byte) ([]byte, error) {
	if end := bytes.IndexByte(line[:min(len(line), len("<191>"))], '>'); end > 1 && line[0] == '<' {
		line = line[end+1:]
	}
	switch clock, rest := cutWords(line, 3); {
	case bytes.HasPrefix(line, []byte("1 ")):
		_, rest = cutWords(line, len([...]string{"version", "time", "host", "app", "process", "id"}))
		return afterStructuredData(rest)
	case startsWithDate(line):
		_, line = cutWords(line, 1)
	case len(clock) >= len("15:04:05") && clock[2] == ':' && clock[5] == ':':
		line = rest
	default:
		return nil, errNotSyslog
	}
	for range 2 { // The host may be left out.
		var tag []byte
		if tag, line = cutWords(line, 1); bytes.HasSuffix(tag, []byte(":")) && !bytes.HasSuffix(tag, []byte("::")) {
			return line, nil
		}
	}
	return nil, errNotSyslog
}

func afterStructuredData(text []byte) ([]byte, error) {
	pos := 0
	if len(text) > 0 && text[0] == '-' {
		pos++
	}
	for pos < len(text) && text[pos] == '[' {
		for ; pos < len(text) && text[pos] != ']'; pos++ {
			if text[pos] == '"' {
				pos = closingQuote(text, pos+1)
			}
		}
		pos++
	}
	if pos == 0 || pos > len(text) || pos < len(text) && text[pos] != ' ' {
		return nil, errNotSyslog
	}
	return text[min(pos+1, len(text)):], nil
}
