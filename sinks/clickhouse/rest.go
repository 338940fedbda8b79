package clickhouse

import (
	"bytes"
	"slices"

	"github.com/downspout-go/downspout/batching"
	"github.com/downspout-go/downspout/internal/clickhouse/native"
	"github.com/downspout-go/downspout/tuple"
)

// gatherRest returns the maker of a JSON object with the fields that none of the columns takes.
func gatherRest(input *tuple.Schema, columns []batching.Column, as tuple.Type) maker {
	var spare []int
	for i, field := range input.Fields() {
		taken := slices.ContainsFunc(columns, func(c batching.Column) bool { return c.From == field.Name })
		if !taken && !field.IsFact() {
			spare = append(spare, i)
		}
	}
	objects := tuple.NewColumn(tuple.Field{Type: as})
	var object []byte
	return func(in *tuple.Frame, _ native.Reject) *tuple.Column {
		objects.Truncate(0)
		for row := range in.Len() {
			object = append(object[:0], '{')
			for _, i := range spare {
				object = appendMembers(object, in.Column(i), row)
			}
			object = append(bytes.TrimSuffix(object, []byte(",")), '}')
			objects.AppendBytes(object)
		}
		return objects
	}
}

// appendMembers appends a value that is not null, and a comma. The keys in tuple.ExtraField stand for themselves.
func appendMembers(object []byte, values *tuple.Column, row int) []byte {
	if values.IsNull(row) {
		return object
	}
	if field := values.Field(); field.Name == tuple.ExtraField && field.Type == tuple.JSON {
		if extra := bytes.TrimSpace(values.Bytes(row)); bytes.HasPrefix(extra, []byte("{")) {
			if members := bytes.TrimSpace(extra[1 : len(extra)-1]); len(members) > 0 {
				object = append(append(object, members...), ',')
			}
			return object
		}
	}
	object = append(tuple.AppendQuoted(object, []byte(values.Field().Name)), ':')
	return append(values.AppendJSON(object, row), ',')
}
