package join

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/downspout-go/downspout/bolts/internal/keyed"
	"github.com/downspout-go/downspout/tuple"
)

// A kept field is one cell of a side's tuples. A group's keyed.FieldsNote is a JSON list of them for each side.
type kept struct {
	Name string `json:"name"`
	Type uint8  `json:"type"` // a tuple.Type

	index int // in the input
}

// adoptFields rewrites the tuples that were saved with other fields, as they are after a table has gained
// a column. A field that they lack is null.
func (e *executor) adoptFields() error {
	note, err := json.Marshal(e.kept)
	if err != nil {
		return err
	}
	for _, group := range e.table.Groups() {
		if saved := e.table.Note(group, keyed.FieldsNote); saved != nil && string(saved) != string(note) {
			if err := e.rewrite(group, saved); err != nil {
				return fmt.Errorf("the tuples that it holds do not fit its fields as they are now (%w); "+
					"put them back as they were, or discard the tuples with `downspout state drop`", err)
			}
		}
		e.table.SetNote(group, keyed.FieldsNote, note)
	}
	return nil
}

func (e *executor) rewrite(group int, note []byte) error {
	var saved [][]kept
	if err := json.Unmarshal(note, &saved); err != nil {
		return err
	}
	var converter tuple.Converter
	var cells [][]byte
	var row []byte
	before, after := newColumns(saved), newColumns(e.kept)
	for _, r := range e.table.Records(group) {
		side := sideOf(e.table.Value(r))
		cells, row = splitCells(cells[:0], e.table.Value(r)), row[:0]
		for i, field := range e.kept[side] {
			to := after[side][i]
			to.Truncate(0)
			if was := slices.IndexFunc(saved[side], func(old kept) bool { return old.Name == field.Name }); was < 0 {
				to.AppendNull()
			} else {
				from := before[side][was]
				from.Truncate(0)
				readCell(from, cells[was])
				if err := converter.Convert(to, from, 0); err != nil {
					return fmt.Errorf("field %q: %w", field.Name, err)
				}
			}
			row = appendCell(row, to, 0)
		}
		for _, extra := range cells[len(saved[side]):] {
			row = appendBytes(row, extra)
		}
		e.table.Truncate(r, headSize)
		e.table.Append(r, row)
	}
	return nil
}

func newColumns(sides [][]kept) [][]*tuple.Column {
	columns := make([][]*tuple.Column, len(sides))
	for side, fields := range sides {
		for _, field := range fields {
			columns[side] = append(columns[side], tuple.NewColumn(tuple.Field{Name: field.Name, Type: tuple.Type(field.Type)}))
		}
	}
	return columns
}
