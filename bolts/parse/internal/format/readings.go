package format

import (
	"bytes"
	"errors"
)

var (
	errTwoReadings = errors.New("a value holds a separator or a quote, and more than one of its fields could be that value; " +
		"have the server put its values in quotes, and escape them")
	errTooManyWays = errors.New("it has too many separators to tell which of them end its fields")
	errNoReading   = errors.New("it has no reading")
)

// A search tries every way to cut a line into a template's values, for the one that is least odd. It is for the
// few lines that cannot be read by taking each value to its first separator.
type search struct {
	line       []byte
	start      int
	ends, best []int // by capture, in the reading that is being tried and in the best one so far
	least      oddity
	tied       bool
	budget     int // in bytes to look at, which keeps the work in proportion to the line
}

// rescan reads a line that scan has refused.
func (t *templateScanner) rescan(r *Record, line []byte) error {
	start, ok := t.start(line)
	if !ok {
		return errNoReading
	}
	if err := t.read(r, line, start, impossible-1); err != nil {
		return err
	}
	if t.ident > 0 && t.isShifted(r) {
		return errNoReading
	}
	if !t.raw {
		t.unescape(r)
	}
	t.noteCut(r, Exact)
	return nil
}

// reconsider weighs the plain reading that r holds, which has the given fit, against all others.
func (t *templateScanner) reconsider(r *Record, line []byte, fit Fit) (Fit, error) {
	valueOf := func(i int) []byte {
		value := r.spans[t.captures[i].slot]
		return line[value.start:value.end]
	}
	total := t.judgeCounts(valueOf)
	spare := fit == Longer && t.loose != nil // whether the line has a separator to spare for a loose value
	for i := range t.captures {
		c, value := &t.captures[i], valueOf(i)
		total += t.judge(c, value)
		if total >= impossible {
			return 0, t.mismatch.set(r, line, int(r.spans[c.slot].start), c.expected)
		}
		for _, separator := range t.loose {
			spare = spare || !c.quoted && bytes.Contains(value[min(c.width, len(value)):], []byte(separator))
		}
	}
	if fit == Longer && hasStrayQuote(line[r.Reached:]) {
		total += odd
	}
	if total == usual && !spare {
		return fit, nil
	}
	start, _ := t.start(line)
	switch err := t.read(r, line, start, total); {
	case err == nil:
		r.Reached = len(line)
		return Exact, nil
	case errors.Is(err, errNoReading):
		return fit, nil
	default:
		return 0, err
	}
}

// hasStrayQuote reports whether what follows a format's last field ends in a quote that nothing in it opens.
func hasStrayQuote(rest []byte) bool {
	return rest[len(rest)-1] == '"' && bytes.Count(rest, []byte(`"`))%2 == 1 && !bytes.Contains(rest, []byte(`\"`))
}

// read gives r the one best reading of the whole line, if that is no odder than most.
func (t *templateScanner) read(r *Record, line []byte, start int, most oddity) error {
	s := &t.search
	s.line = bytes.TrimRight(line, " \t")
	if last := t.captures[len(t.captures)-1]; bytes.HasSuffix(line, []byte(last.after.text)) && last.after.text != "" {
		s.line = line
	}
	s.start = start
	s.ends = s.ends[:0]
	s.best = s.best[:0]
	s.least = most
	s.tied = false
	s.budget = 64*len(line) + 4096
	t.try(0, start, usual)
	switch {
	case s.budget < 0:
		return errTooManyWays
	case len(s.best) == 0:
		return errNoReading
	case s.tied:
		return errTwoReadings
	}
	for i, end := range s.best {
		c := &t.captures[i]
		r.spans[c.slot] = textAt(start, end)
		start = end + len(c.after.text)
	}
	return nil
}

// tried returns the ith value of the reading that is being tried.
func (t *templateScanner) tried(i int) []byte {
	s, start := &t.search, t.search.start
	if i > 0 {
		start = s.ends[i-1] + len(t.captures[i-1].after.text)
	}
	return s.line[start:s.ends[i]]
}

// try goes through the places where the ith value, which starts at pos, could end.
func (t *templateScanner) try(i, pos int, total oddity) {
	s := &t.search
	if i == len(t.captures) {
		total += t.judgeCounts(t.tried)
		if total <= s.least {
			s.tied = len(s.best) > 0 && total == s.least
			s.best = append(s.best[:0], s.ends...)
			s.least = total
		}
		return
	}
	c := &t.captures[i]
	end := len(s.line) - len(c.after.text)
	isLast := i == len(t.captures)-1
	if !isLast {
		end = c.next(s.line, pos+c.width)
	}
	for ; end >= pos && s.budget >= 0 && c.after.at(s.line, end); end = c.next(s.line, end+1) {
		s.budget -= end - pos + 8
		own := t.judge(c, s.line[pos:end])
		if total+own <= s.least {
			s.ends = append(s.ends[:i], end)
			t.try(i+1, end+len(c.after.text), total+own)
		}
		if isLast || own >= impossible && c.nature != listText && c.nature != clientText { // More of it is no better.
			return
		}
	}
}
