package format

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"github.com/downspout-go/downspout/internal/suggest"
	"github.com/downspout-go/downspout/tuple"
)

// An Envelope is what a collector has wrapped a line in. Its layout has the values that the collector added.
type Envelope struct {
	*Layout
	// Splits says that a long line comes in several parts.
	Splits bool

	line    int   // the slot of what is wrapped
	missing error // says that the slot is empty
	streams []int // the slots that tell apart the streams whose lines may be mixed
	isPart  func(line []byte) bool
}

var (
	errNotSyslog  = errors.New("it has no syslog header")
	errNotCRI     = errors.New("it does not start with a time, a stream and F or P, as a CRI line does")
	errNotCompose = errors.New("it does not start with a service's name and |, as a Docker Compose line does")
	errNotStamped = errors.New("it does not start with a time in RFC 3339")
)

// Envelopes are the names of the envelopes. Of two that may fit one line, the stricter comes first.
var Envelopes = []string{"syslog", "docker", "cri", "compose", "otlp", "json", "timestamp"}

// NewEnvelope returns the named envelope. Key is where a json envelope holds its line, or "".
func NewEnvelope(name, key string) (*Envelope, error) {
	var e *Envelope
	switch name = strings.ToLower(name); name {
	case "syslog":
		e = textEnvelope(openSyslog, "time", "hostname", "app")
	case "cri":
		e = textEnvelope(openCRI, "time", "stream")
		e.Splits = true
		e.streams = []int{e.find("stream").Slot}
	case "compose":
		e = textEnvelope(openCompose, "service")
	case "timestamp":
		e = textEnvelope(openStamped, "time")
	case "docker":
		e = jsonEnvelope("log")
		e.Splits = true
		e.isPart = func(line []byte) bool { return !bytes.HasSuffix(line, []byte("\n")) }
	case "otlp":
		e = jsonEnvelope("body")
		e.addOTLP()
	case "json":
		if e = jsonEnvelope("message", "log"); key != "" {
			e = jsonEnvelope(key)
		}
	default:
		return nil, fmt.Errorf("there is no envelope %q; %s", name, suggest.Hint(name, Envelopes))
	}
	e.Name = name
	return e, nil
}

// shipperKeys are where Fluent Bit, Filebeat, Vector and Docker put what they know of a line's origin.
var shipperKeys = [][]string{
	{"time", "@timestamp", "timestamp", "date"},
	{"namespace", "kubernetes.namespace_name", "kubernetes.namespace", "kubernetes.pod_namespace"},
	{"pod", "kubernetes.pod_name", "kubernetes.pod.name"},
	{"container", "kubernetes.container_name", "kubernetes.container.name", "container_name", "container.name"},
	{"node", "kubernetes.host", "kubernetes.node.name", "kubernetes.pod_node_name"},
	{"hostname", "host.name", "host.hostname", "agent.hostname", "hostname", "host"}, // Vector's host is last, since it may also be the host of a request.
	{"file", "log.file.path"},
	{"stream"},
}

func jsonEnvelope(keys ...string) *Envelope {
	e := &Envelope{Layout: newJSON(), missing: fmt.Errorf("it has no key %s", strings.Join(keys, " or "))}
	e.take("line", keys...)
	e.line = e.drop("line")
	for _, names := range shipperKeys {
		e.take(names[0], append(names[1:len(names):len(names)], names[0])...)
		if names[0] != tuple.TimeField {
			e.streams = append(e.streams, e.find(names[0]).Slot)
		}
	}
	return e
}

// An opening finds the line in a text envelope, and the envelope's values in the order of their names.
type opening func(wrapped []byte, values []span) (start int, fit Fit, err error)

func (open opening) scan(r *Record, wrapped []byte) (Fit, error) {
	start, fit, err := open(wrapped, r.spans[1:])
	r.spans[0] = textAt(start, len(wrapped))
	return fit, err
}

func textEnvelope(open opening, names ...string) *Envelope {
	e := &Envelope{Layout: &Layout{newScanner: func() scanner { return open }}}
	e.line = e.newSlot()
	for _, name := range names {
		e.offer(name, e.newSlot())
	}
	return e
}

func openSyslog(wrapped []byte, values []span) (int, Fit, error) {
	header, ok := readSyslogHeader(wrapped)
	if !ok {
		return 0, 0, errNotSyslog
	}
	values[0], values[1], values[2] = header.time, header.hostname, header.app
	return header.end, Exact, nil
}

func openStamped(wrapped []byte, values []span) (start int, fit Fit, err error) {
	if !startsWithDate(wrapped) || wrapped[len("2026-03-10")] != 'T' {
		return 0, 0, errNotStamped
	}
	_, values[0], start = nextWord(wrapped, 0)
	return start, Exact, nil
}

func openCRI(wrapped []byte, values []span) (int, Fit, error) {
	pos, _, err := openStamped(wrapped, values)
	_, values[1], pos = nextWord(wrapped, pos)
	tags, _, start := nextWord(wrapped, pos)
	switch tag := string(tags[:indexFrom(tags, 0, ':')]); {
	case err == nil && tag == "F":
		return start, Exact, nil
	case err == nil && tag == "P":
		return start, Part, nil
	}
	return 0, 0, errNotCRI
}

func openCompose(wrapped []byte, values []span) (int, Fit, error) {
	start := afterColours(wrapped, 0)
	end := start
	for end < len(wrapped) && (wrapped[end]|0x20-'a' < 26 || isDigit(wrapped[end]) || strings.IndexByte("._-@", wrapped[end]) >= 0) {
		end++
	}
	bar := afterColours(wrapped, skipSpace(wrapped, afterColours(wrapped, end)))
	if end == start || bar == len(wrapped) || wrapped[bar] != '|' {
		return 0, 0, errNotCompose
	}
	pos := afterColours(wrapped, bar+1)
	if pos < len(wrapped) && wrapped[pos] != ' ' {
		return 0, 0, errNotCompose
	}
	values[0] = textAt(start, end)
	return afterColours(wrapped, min(pos+1, len(wrapped))), Exact, nil
}

// afterColours returns where text goes on after any of a terminal's control sequences at pos.
func afterColours(text []byte, pos int) int {
	for bytes.HasPrefix(text[pos:], []byte("\x1b[")) {
		end := pos + len("\x1b[")
		for end < len(text) && text[end] < '@' {
			end++
		}
		pos = min(end+1, len(text))
	}
	return pos
}

// An Opener takes lines out of an envelope, for one goroutine.
type Opener struct {
	*Envelope
	record *Record
}

// NewOpener returns an opener. The envelope must not be asked for more values afterwards.
func (e *Envelope) NewOpener() *Opener { return &Opener{e, e.NewRecord()} }

// Open returns what is wrapped, and whether that is only a part of a line. The results last until the next call.
func (o *Opener) Open(wrapped []byte) (line []byte, isPart bool, err error) {
	fit, err := o.record.Scan(wrapped)
	if err != nil {
		return nil, false, err
	}
	line, kind := o.record.Get(o.line)
	if kind < Text {
		return nil, false, o.missing
	}
	return line, fit == Part || o.isPart != nil && o.isPart(line), nil
}

// Get returns one of the values of the envelope that was opened last.
func (o *Opener) Get(value Value) ([]byte, Kind) { return o.record.Get(value.Slot) }

// AppendStream appends what tells the stream of the last line from others that are mixed with it.
func (o *Opener) AppendStream(dst []byte) []byte {
	for _, slot := range o.streams {
		text, _ := o.record.Get(slot)
		dst = append(append(dst, text...), 0)
	}
	return dst
}

// Inherit offers a value of the envelopes under a name, for the lines that do not have one of their own. The innermost
// envelope that has the key gives it. It reports whether any of them can.
func (l *Layout) Inherit(name, key string, envelopes []*Envelope) bool {
	if l.find(name) == nil && l.Open {
		l.offer(name, l.key(name))
	}
	found := false
	for depth := len(envelopes) - 1; depth >= 0; depth-- {
		outer, has := envelopes[depth].Bind(key, true)
		if !has {
			continue
		}
		isNew := l.find(name) == nil
		l.derive(name, func(r *Record) span {
			text, kind := r.Envelopes[depth].Get(outer)
			if kind < Text {
				return span{kind: kind}
			}
			value := r.made(append(r.room(), text...))
			value.kind = kind
			return value
		})
		if isNew && outer.Type != tuple.String {
			l.find(name).Type = outer.Type
		}
		l.find(name).Hidden = false
		found = true
	}
	return found
}
