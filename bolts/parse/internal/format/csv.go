package format

import (
	"bytes"
	"cmp"
	"errors"
	"regexp"
	"slices"
)

var errNoHeaderLine = errors.New("no header line has come before it, and it is not one; remove it if it is a title, or name the columns in header")

func csv(options Options) *Layout {
	l := newKeyed()
	l.Headed = len(options.Header) == 0
	l.newScanner = func() scanner { return &csvScanner{options: options} }
	return l.open()
}

type csvScanner struct {
	table
	options   Options
	separator byte
}

func (s *csvScanner) scan(r *Record, line []byte) (Fit, error) {
	if !r.layout.Headed && s.columns == nil {
		s.setColumns(r, "", s.options.Header)
		s.separator = cmp.Or(s.options.Separator, ',')
	}
	if r.layout.Headed && r.header.Text != s.header {
		s.learnHeader(r)
	}
	switch {
	case len(line) == len("sep=;") && bytes.HasPrefix(line, []byte("sep=")): // Excel's hint.
		return Skipped, nil
	case r.layout.Headed && s.isNewHeader(r, line):
		return r.setHeader(string(line))
	case len(s.columns) == 0 && len(bytes.Trim(line, ",;\t| ")) == 0:
		return Skipped, nil
	case len(s.columns) == 0:
		r.Reached = 0
		return 0, errNoHeaderLine
	}
	if err := s.split(r, line, s.separator, true); err != nil {
		return 0, err
	}
	if s.filled() == 0 || !r.layout.Headed && s.looksLikeHeader(r) && s.knownNames(r) == len(s.columns) {
		return Skipped, nil
	}
	if r.layout.Headed && r.offset-r.header.Offset <= 1 && s.holdsUnits(r) {
		return Skipped, nil
	}
	return s.store(r, line, len(s.columns))
}

var unit = regexp.MustCompile(`(?i)^(|-|%|[mnuµ]?s|m?secs?|(milli|micro|nano)?seconds|[kmg]?i?b|bytes|utc|iso ?8601|units?|\(\D*\)|\[\D*\])$`)

// holdsUnits reports whether the cells are a second line of the header, which gives the columns' units.
func (s *csvScanner) holdsUnits(r *Record) bool {
	return !slices.ContainsFunc(s.cells, func(cell span) bool {
		text := r.text[cell.start:cell.end]
		return len(text) > 0 && isDigit(text[0]) || !unit.Match(text)
	})
}

func (s *csvScanner) learnHeader(r *Record) {
	line := []byte(r.header.Text)
	header := &Record{text: line}
	var names []string
	if s.separator = s.separatorOf(line); s.split(header, line, s.separator, true) == nil {
		for _, cell := range s.cells[:s.filled()] {
			names = append(names, string(header.text[cell.start:cell.end]))
		}
	}
	s.setColumns(r, r.header.Text, names)
}

func (s *csvScanner) separatorOf(header []byte) byte {
	return cmp.Or(s.options.Separator, slices.MaxFunc([]byte(",;\t|"), func(a, b byte) int {
		return bytes.Count(header, []byte{a}) - bytes.Count(header, []byte{b})
	}))
}

// isNewHeader tells a header from data. Once there is one, a row of words alone must not pass for another.
func (s *csvScanner) isNewHeader(r *Record, line []byte) bool {
	const titleLines = 5
	if len(s.columns) > 0 && hasNumber(line, s.separator) {
		return false
	}
	if s.split(r, line, s.separatorOf(line), true) != nil || !s.looksLikeHeader(r) {
		return false
	}
	rotated := r.offset == 1 && r.header.Offset == 1 && !r.sameMessage // A new file under the old name.
	afterTitle := r.offset <= titleLines && s.filled() > len(s.columns)
	return len(s.columns) == 0 || rotated || afterTitle || 2*s.knownNames(r) > s.filled()
}

// hasNumber reports whether a value starts with a digit. Few rows of data get far without one.
func hasNumber(line []byte, separator byte) bool {
	for pos := 0; pos+1 < len(line); pos = indexNear(line, pos, separator) + 1 {
		if isDigit(line[pos]) || line[pos] == '"' && isDigit(line[pos+1]) {
			return true
		}
	}
	return false
}

// looksLikeHeader reports whether there are two names or more in the cells, and no number, time, address or path.
func (s *csvScanner) looksLikeHeader(r *Record) bool {
	names := 0
	for _, cell := range s.cells {
		if cell.start < cell.end {
			if first := r.text[cell.start]; isDigit(first) || first == '/' || first == '-' {
				return false
			}
			names++
		}
	}
	return names >= 2
}

// knownNames counts the cells that are names of the columns in force.
func (s *csvScanner) knownNames(r *Record) int {
	names, known := make(map[string]bool, len(s.columns)), 0
	for _, column := range s.columns {
		names[column.name] = true
	}
	for _, cell := range s.cells {
		if names[FieldName(string(r.text[cell.start:cell.end]))] {
			known++
		}
	}
	return known
}
