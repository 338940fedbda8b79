package clickhouse

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/downspout-go/downspout/internal/clickhouse/native"
	"github.com/downspout-go/downspout/internal/clickhouse/sqltext"
	"github.com/downspout-go/downspout/tuple"
)

// A payload is rows encoded for a table as it is now, which may not be the table that they were batched for.
type payload struct {
	table    *table
	rows     int
	columns  []filled
	dropped  []tuple.Field // the fields that the table has no column for
	rejected map[int]error
}

type filled struct {
	column
	values *native.Encoder
	nulls  *native.Encoder // which rows take the column's DEFAULT, if any do
}

// A packer makes payloads, each of which lasts until the next.
type packer struct {
	sink      *Sink
	encoders  map[column]*native.Encoder
	converter tuple.Converter
}

// pack encodes the named fields of frames, or all of them if only is nil.
func (p *packer) pack(t *table, frames []*tuple.Frame, only []string) (*payload, error) {
	load := &payload{table: t, rejected: map[int]error{}}
	for _, frame := range frames {
		load.rows += frame.Len()
	}
	for i, field := range frames[0].Schema().Fields() {
		c, found := t.column(field.Name)
		if !found {
			load.dropped = append(load.dropped, field)
		} else if only == nil || slices.Contains(only, c.Name) {
			if err := p.fill(load, c, frames, i); err != nil {
				return nil, fmt.Errorf("column %q of %s: %w", c.Name, t, err)
			}
		}
	}
	return load, nil
}

func (p *packer) fill(load *payload, c column, frames []*tuple.Frame, field int) (err error) {
	encoder := p.encoders[c]
	if encoder == nil {
		if encoder, err = p.sink.encoder(c); err != nil {
			return err
		}
		p.encoders[c] = encoder
	}
	encoder.Reset()
	var first int
	reject := func(row int, reason error) {
		if load.rejected[first+row] == nil {
			load.rejected[first+row] = fmt.Errorf("column %q: %w", c.Name, reason)
		}
	}
	var defaulted []int
	for _, frame := range frames {
		values := frame.Column(field)
		if values.Type() != encoder.Field { // Each frame needs a new column, since the encoder borrows it.
			values = p.converter.ConvertAll(tuple.NewColumn(tuple.Field{Type: encoder.Field}), values, reject)
		}
		encoder.Add(values, reject)
		if c.hasDefault() && !encoder.Nullable {
			for row, null := range encoder.Nulls(values) {
				if null {
					defaulted = append(defaulted, first+row)
				}
			}
		}
		first += frame.Len()
	}
	switch {
	case len(defaulted) == 0:
		load.columns = append(load.columns, filled{c, encoder, nil})
	case len(defaulted) < load.rows || len(load.columns) == 0:
		flags := make([]uint64, load.rows)
		for _, row := range defaulted {
			flags[row] = 1
		}
		load.columns = append(load.columns, filled{c, encoder, numbers("UInt8", flags)})
	}
	// A column that is null throughout is left out, which is the server's quick way to a DEFAULT.
	return nil
}

// release gives back the frames that the encoders have borrowed.
func (p *packer) release() {
	for _, encoder := range p.encoders {
		encoder.Reset()
	}
}

// numbers encodes values that are known to fit an unsigned type.
func numbers(columnType string, values []uint64) *native.Encoder {
	column := tuple.NewColumn(tuple.Field{Type: tuple.Uint})
	for _, value := range values {
		column.AppendUint(value)
	}
	encoder, _ := native.New(columnType, false)
	encoder.Add(column, nil)
	return encoder
}

// needsDefaults reports whether some rows of a column take its DEFAULT and others do not.
func (p *payload) needsDefaults() bool {
	return slices.ContainsFunc(p.columns, func(c filled) bool { return c.nulls != nil })
}

// insert returns the statement and the block that insert the rows.
func (p *payload) insert(settings string) (string, native.Block) {
	block := native.Block{Rows: p.rows}
	var names []string
	for _, c := range p.columns {
		names, block.Columns = append(names, c.Name), append(block.Columns, native.Column{Name: c.Name, Encoder: c.values})
	}
	list := sqltext.List(names, sqltext.Name)
	sql := "INSERT INTO " + p.table.quoted() + " (" + list + ") " + settings
	if !p.needsDefaults() {
		return sql, block
	}
	// Over TCP the server gives a null the zero of its type, so a DEFAULT has to be spelt out.
	block, given := p.numbered()
	var structure []string
	for _, c := range block.Columns {
		structure = append(structure, c.Name+" "+c.Wire)
	}
	return sql + " WITH " + p.table.filling(given, p.table.uses(list)) + " SELECT " + list + " FROM input(" + sqltext.String(strings.Join(structure, ", ")) + ")", block
}

// numbered returns the rows as a block for a query to read, and the expression that gives each column there.
func (p *payload) numbered() (block native.Block, given map[string]string) {
	block, given = native.Block{Rows: p.rows}, map[string]string{}
	add := func(encoder *native.Encoder) string {
		name := "_downspout_" + strconv.Itoa(len(block.Columns))
		block.Columns = append(block.Columns, native.Column{Name: name, Encoder: encoder})
		return name
	}
	for _, c := range p.columns {
		if given[c.Name] = add(c.values); c.nulls != nil {
			given[c.Name] = fmt.Sprintf("if(%s, %s, %s)", add(c.nulls), c.cast(c.Expression), given[c.Name])
		}
	}
	return block, given
}

// filling returns a list of SQL that names each of the wanted columns as an insert of the given ones would fill
// it. Those must include the columns that they use. Any other might throw on the empty values that it would get.
func (t *table) filling(given map[string]string, wanted []string) string {
	var terms []string
	for _, c := range t.columns {
		if !slices.Contains(wanted, c.Name) {
			continue
		}
		value := given[c.Name]
		if value == "" {
			if value = c.Expression; value == "" {
				value = "defaultValueOfTypeName(" + sqltext.String(c.Type) + ")"
			}
		}
		terms = append(terms, c.cast(value)+" AS "+sqltext.Name(c.Name))
	}
	return strings.Join(terms, ", ")
}

func (c column) cast(sql string) string { return "CAST(" + sql + ", " + sqltext.String(c.Type) + ")" }
