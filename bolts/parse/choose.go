package parse

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/downspout-go/downspout/bolts/parse/internal/format"
	"github.com/downspout-go/downspout/tuple"
)

// parse takes the first format that fits exactly, or else the one that accounts for most of the line.
func (e *executor) parse(row int, line []byte) (made bool, err error) {
	for i, open := range e.envelopes {
		if line, err = open(line); err != nil {
			return false, fmt.Errorf("the line is not in a whole %s envelope: %w", e.bolt.Envelope[i], err)
		} else if line = trimmed(line); line == nil {
			return false, nil
		} else if bytes.IndexByte(line, '\n') >= 0 && !format.IsDocument(line) {
			return false, errors.New("the envelope holds several lines; take them out with one parse, and read them with another")
		}
	}
	var near, far *reader // the best loose fit, and the best failure
	var nearFit format.Fit
	var refusal, farErr error
	for _, r := range e.readers {
		if r.layout.Headed {
			r.record.UseHeader(r.header, e.headers.offsetOf(e.in.Tuple(row)))
		}
		fit, err := r.record.Scan(line)
		switch {
		case err != nil:
			if far == nil || r.record.Reached > far.record.Reached {
				far, farErr = r, err
			}
		case fit == format.NewHeader:
			e.headers.save(r, e.in.Source())
			return false, nil
		case fit == format.Skipped:
			return false, nil
		case fit == format.Exact:
			if err = e.fill(r, row); err == nil {
				return true, nil
			} else if refusal == nil {
				refusal = err
			}
		case near == nil || r.record.Reached > near.record.Reached:
			near, nearFit = r, fit
		}
	}
	switch {
	case refusal != nil:
		return false, refusal
	case near == nil:
		reason := "the line does not fit " + far.layout.Name + ": " + farErr.Error() // Its words outlast the error.
		if far.layout.JSON && len(line) == 1 && (line[0] == '[' || line[0] == '{') {
			reason += "; a file needs each event on a line of its own, as jq -c writes them"
		} else if preset := e.guesser.Guess(line); preset != "" {
			reason += "; it fits the preset " + preset
		}
		return false, errors.New(reason)
	case nearFit == format.Longer && e.bolt.Extra != "ignore" && (e.bolt.Extra == "reject" || !near.layout.Preset):
		return false, fmt.Errorf("the line goes on after the last field of %s, with %s; add that to the format, or write extra: ignore",
			near.layout.Name, tuple.Quote(line[near.record.Reached:]))
	}
	if err := e.fill(near, row); err != nil {
		return false, err
	}
	e.noteLoose(nearFit, near.layout.Name, line[near.record.Reached:])
	return true, nil
}

func (e *executor) fill(r *reader, row int) error {
	err := r.fill(e.in, row)
	if err != nil {
		for _, t := range r.targets {
			t.column.Truncate(e.frame.Len() + len(e.parents))
		}
	}
	return err
}
