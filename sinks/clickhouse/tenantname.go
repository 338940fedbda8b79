package clickhouse

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/downspout-go/downspout/batching"
	"github.com/downspout-go/downspout/internal/clickhouse/native"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/tuple"
)

const (
	// tableField is the last field of a batch for several tables. It holds each row's table, so that a saved
	// row goes to the same one under any later config.
	tableField = "_table"
	// maxNameBytes leaves room for the database's name and a UUID, which the server adds to make a file's name.
	maxNameBytes = 150
	// patternMarks make a name a pattern of files to ClickHouse when it is embedded, and it then makes no table.
	patternMarks = "*?{"
)

// A naming gives each tenant a table, whose name has the value of a field in it.
type naming struct {
	database       string
	prefix, suffix string
	field          string
}

var placeholder = regexp.MustCompile(`\{\{ *([\w@][\w.@-]*) *\}\}`)

func hasBraces(text string) bool { return strings.Contains(text, "{{") || strings.Contains(text, "}}") }

// naming returns how Table names the tenants' tables, or nil if it names one table.
func (s *Sink) naming() (*naming, error) {
	if !hasBraces(s.Table) {
		return nil, nil
	}
	// The field may have a dot in its name, which would be taken for the end of the database's.
	const mark = "\x00"
	matches := placeholder.FindAllStringSubmatch(s.Table, -1)
	t := named(placeholder.ReplaceAllString(s.Table, mark))
	prefix, suffix, inName := strings.Cut(t.Name, mark)
	switch {
	case len(matches) != 1 || !inName || hasBraces(t.Database+prefix+suffix):
		return nil, option.Errorf("table", "may have the name of one field in braces, as in logs_{{ tenant }}, and not in its database; "+
			"for anything more, make that field with a transform")
	case prefix+suffix == "":
		return nil, option.Errorf("table", "would let a row name any table of the database; add a prefix, as in logs_{{ %s }}", matches[0][1])
	case s.design() == nil:
		return nil, option.Errorf("table", "names a table for each value of %q, and these are made on first use; add create: true", matches[0][1])
	case len(s.Shards) > 0:
		return nil, option.Errorf("table", "cannot name a table for each tenant beside shards; keep one of the two")
	}
	return &naming{database: t.Database, prefix: prefix, suffix: suffix, field: matches[0][1]}, nil
}

func (n *naming) table(name string) *table { return &table{Database: n.database, Name: name} }

// model returns the name of a table that stands for all, and that no tenant can have.
func (n *naming) model() *table { return n.table(n.prefix + "{{ " + n.field + " }}" + n.suffix) }

// column returns the field of a batch that holds each row's table.
func (n *naming) column(input *tuple.Schema) batching.Column {
	source := input.Index(n.field)
	names := tuple.NewColumn(tuple.Field{Type: tuple.String})
	var name, good []byte
	return batching.Column{Name: tableField, From: n.field, Type: tuple.String, Make: func(in *tuple.Frame, reject native.Reject) *tuple.Column {
		names.Truncate(0)
		for row := range in.Len() {
			name = append(name[:0], n.prefix...)
			name = in.Column(source).AppendText(name, row)
			name = append(name, n.suffix...)
			names.AppendBytes(name)
			if bytes.Equal(name, good) {
				continue
			}
			if err := n.check(name); err != nil {
				reject(row, err)
			} else {
				good = append(good[:0], name...)
			}
		}
		return names
	}}
}

// check refuses a name that the server could not keep. Any other is used as it is, in quotes.
func (n *naming) check(name []byte) error {
	value := name[len(n.prefix) : len(name)-len(n.suffix)]
	escaped := len(name) // In a file's name the server spells all but letters, digits and _ as %XX.
	for _, b := range name {
		if b >= utf8.RuneSelf || b != '_' && !unicode.IsLetter(rune(b)) && !unicode.IsDigit(rune(b)) {
			escaped += 2
		}
	}
	switch {
	case len(value) == 0:
		return errors.New("it is empty, so the row has no table")
	case escaped > maxNameBytes:
		return fmt.Errorf("%s is too long for a table's name", tuple.Quote(value))
	case !utf8.Valid(value), bytes.ContainsFunc(value, unicode.IsControl), bytes.ContainsAny(value, patternMarks):
		return fmt.Errorf("%s cannot be in a table's name, which is UTF-8 with no control characters and none of %s",
			tuple.Quote(value), patternMarks)
	}
	return nil
}
