package format

import (
	"errors"
	"regexp"
)

var errNoMatch = errors.New("it does not match")

// compileRegex compiles a regular expression. Its groups are named as nginx's variables or the common fields are.
func compileRegex(text string) (*Layout, error) {
	pattern, err := regexp.Compile(text)
	if err != nil {
		return nil, err
	}
	l := &Layout{Name: "the regular expression", unitless: true}
	s := &regexScanner{pattern: pattern}
	for _, name := range pattern.SubexpNames() {
		slot := noSlot
		if value := l.find(name); value != nil {
			slot = value.Slot
		} else if name != "" {
			slot = l.offer(name, l.newSlot()).Slot
		}
		s.slots = append(s.slots, slot)
	}
	l.newScanner = func() scanner { return s }
	return l.addCommon(), nil
}

type regexScanner struct {
	pattern *regexp.Regexp
	slots   []int // by group
}

func (s *regexScanner) scan(r *Record, line []byte) (Fit, error) {
	found := s.pattern.FindSubmatchIndex(line)
	if found == nil {
		r.Reached = 0
		return 0, errNoMatch
	}
	for group, slot := range s.slots {
		if slot != noSlot && found[2*group] >= 0 {
			r.spans[slot] = textAt(found[2*group], found[2*group+1])
		}
	}
	return Exact, nil
}
