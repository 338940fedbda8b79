package parse

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/downspout-go/downspout/bolts/parse/internal/format"
)

// A route is the formats that share a list of envelopes, for one task.
type route struct {
	openers []*format.Opener
	readers []*reader
}

var errSeveralLines = errors.New("the envelope holds several lines; take them out with one parse, and read them with another")

// unwrap takes a line out of a route's envelopes. It returns nil for a blank one, and for a part that it has kept.
func (e *executor) unwrap(r *route, row int, text []byte) ([]byte, error) {
	line := text
	for i, opener := range r.openers {
		inner, isPart, err := opener.Open(line)
		if err != nil {
			return nil, fmt.Errorf("the line is not in a whole %s envelope: %s", opener.Name, err.Error()) // A scanner reuses its error.
		}
		if isPart {
			e.keepPart(r, i, row, text, inner)
			return nil, nil
		}
		if opener.Splits && e.parts.state.Len() > 0 {
			inner = e.joinParts(r, i, text, inner)
		}
		if line = trimmed(inner); line == nil {
			return nil, nil
		}
		if bytes.IndexByte(line, '\n') >= 0 && !format.IsDocument(line) {
			return nil, errSeveralLines
		}
	}
	return line, nil
}

// fits reports whether text, in the route's envelopes from the given one inwards, fits any of its formats. It makes no row.
func (r *route) fits(depth int, text []byte) bool {
	line := trimmed(text)
	for _, opener := range r.openers[depth:] {
		inner, isPart, err := opener.Open(line)
		if err != nil || isPart {
			return isPart
		}
		line = trimmed(inner)
	}
	for _, reader := range r.readers {
		if reader.layout.Headed {
			reader.record.UseHeader(reader.header, reader.header.Offset)
		}
		if fit, err := reader.record.Scan(line); err == nil && line != nil && fit <= format.Longer {
			return true
		}
	}
	return false
}
