package parse

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/downspout-go/downspout/bolts/parse/internal/format"
	"github.com/downspout-go/downspout/tuple"
)

// A miss is how a line fell short of one format.
type miss struct {
	reader *reader
	line   []byte
	fit    format.Fit // if there is no error
	err    error
}

// parse takes the first format that fits exactly, or else the one that accounts for most of the line.
func (e *executor) parse(row int, text []byte) (made bool, err error) {
	var refusal, unopened error // why the first format that fits made no row, and why the first envelope did not open
	e.misses = e.misses[:0]
	for _, route := range e.routes {
		line := text
		if len(route.openers) > 0 {
			if line, err = e.unwrap(route, row, text); err != nil {
				unopened = cmp.Or(unopened, err)
				continue
			} else if line == nil {
				return false, nil
			}
		}
		for _, r := range route.readers {
			if r.layout.Headed {
				r.record.UseHeader(r.header, e.headers.offsetOf(e.in.Tuple(row)))
			}
			switch fit, err := r.record.Scan(line); {
			case err == nil && fit == format.Exact:
				if err = r.fill(e.in, row); err == nil {
					return true, nil
				}
				e.abandon(r)
				refusal = cmp.Or(refusal, err)
			case err == nil && fit == format.NewHeader:
				e.headers.save(r, e.in.Source())
				return false, nil
			case err == nil && fit == format.Skipped:
				return false, nil
			default:
				e.misses = append(e.misses, miss{r, line, fit, err})
			}
		}
	}
	if refusal != nil || len(e.misses) == 0 {
		return false, cmp.Or(refusal, unopened)
	}
	err = e.settle(row)
	return err == nil, err
}

// settle makes a row of a line that no format fits exactly, or says why it cannot.
func (e *executor) settle(row int) error {
	near, far := e.furthest(true), e.furthest(false)
	if near != nil && e.accepts(near) {
		err := e.fill(near.reader, row)
		if err == nil {
			e.noteLoose(near.fit, near.reader.layout.Name)
		}
		return err
	}
	for _, m := range e.misses {
		if m.err == nil {
			continue
		}
		if read, err := m.reader.record.Rescan(m.line); read {
			return e.fill(m.reader, row)
		} else if err != nil && near == nil {
			return fmt.Errorf("the line does not fit %s: %w", m.reader.layout.Name, err)
		}
	}
	if near != nil {
		return fmt.Errorf("the line goes on after the last field of %s, with %s; add that to the format, or write extra: ignore",
			near.reader.layout.Name, tuple.Quote(near.line[near.reader.record.Reached:]))
	}
	return e.explain(far)
}

// furthest returns the miss that accounts for most of its line, of those that fit loosely or of those that failed.
func (e *executor) furthest(loose bool) (best *miss) {
	for i := range e.misses {
		m := &e.misses[i]
		if (m.err == nil) == loose && (best == nil || m.reader.record.Reached > best.reader.record.Reached) {
			best = m
		}
	}
	return best
}

// accepts reports whether a loose fit is good enough for a row.
func (e *executor) accepts(m *miss) bool {
	return m.fit == format.Cut || e.bolt.Extra == "ignore" || e.bolt.Extra == "" && m.reader.layout.Preset
}

func (e *executor) explain(m *miss) error {
	layout := m.reader.layout
	if layout.Binary {
		return fmt.Errorf("the message does not fit %s: %w", layout.Name, m.err)
	}
	reason := "the line does not fit " + layout.Name + ": " + m.err.Error() // Its words outlast the error.
	if layout.JSON && len(m.line) == 1 && (m.line[0] == '[' || m.line[0] == '{') {
		reason += "; a file needs each event on a line of its own, as jq -c writes them"
	} else if preset := e.guesser.Guess(m.line); preset != "" {
		reason += "; it fits the preset " + preset
	}
	return errors.New(reason)
}

func (e *executor) fill(r *reader, row int) error {
	err := r.fill(e.in, row)
	if err != nil {
		e.abandon(r)
	}
	return err
}

// abandon takes back the values of a row that r could not finish.
func (e *executor) abandon(r *reader) {
	for _, t := range r.targets {
		t.column.Truncate(e.frame.Len() + len(e.parents))
	}
}
