package format

import (
	"bytes"
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strings"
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
	unit      string // of request_time, if the row of units gave one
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
		return s.keepUnit(r), nil
	}
	if s.unit != "" {
		s.addUnit(r)
	}
	return s.store(r, line, len(s.columns))
}

// durationCell returns the cell of the column request_time, or nil.
func (s *csvScanner) durationCell() *span {
	i := slices.IndexFunc(s.columns, func(column member) bool { return column.name == "request_time" })
	if i < 0 || i >= len(s.cells) {
		return nil
	}
	return &s.cells[i]
}

var smallUnit = regexp.MustCompile(`(?i)^[(\[]?((?:[mnuµ]s(?:ecs?)?)|(?:milli|micro|nano)seconds)[)\]]?$`)

// keepUnit takes request_time's unit from a row of units. It becomes a second line of the header, to be saved with it.
func (s *csvScanner) keepUnit(r *Record) Fit {
	cell := s.durationCell()
	if cell == nil {
		return Skipped
	}
	match := smallUnit.FindSubmatch(r.text[cell.start:cell.end])
	if match == nil {
		return Skipped
	}
	names, _, _ := strings.Cut(r.header.Text, "\n")
	r.header.Text = names + "\n" + string(match[1])
	return NewHeader
}

// addUnit spells a bare request_time with its unit, as in 5ms.
func (s *csvScanner) addUnit(r *Record) {
	if cell := s.durationCell(); cell != nil && cell.start < cell.end && isDigit(r.text[cell.end-1]) {
		*cell = r.made(append(append(r.room(), r.text[cell.start:cell.end]...), s.unit...))
	}
}

// unit matches what a second line of the header says of a column: its unit, its type, or nothing.
var unit = regexp.MustCompile(`(?i)^(-*|[%#]|[mnuµ]?s|m?secs?|(milli|micro|nano)?seconds|[kmg]?i?b|bytes?|units?|code|count|` +
	`utc|iso ?8601|y{4}[-/]mm[-/]dd\D*|date|datetime|timestamp|string|text|number|int|integer|float|\(\D*\)|\[\D*\])$`)

// holdsUnits reports whether the cells are a second line of the header, which gives the columns' units.
func (s *csvScanner) holdsUnits(r *Record) bool {
	return !slices.ContainsFunc(s.cells, func(cell span) bool {
		text := r.text[cell.start:cell.end]
		return len(text) > 0 && isDigit(text[0]) || !unit.Match(text)
	})
}

func (s *csvScanner) learnHeader(r *Record) {
	first, unit, _ := strings.Cut(r.header.Text, "\n")
	s.unit = unit
	line := []byte(first)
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
