package lookup

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/downspout-go/downspout/bolts/internal/refresh"
	"github.com/downspout-go/downspout/bolts/relay"
	"github.com/downspout-go/downspout/internal/suggest"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// A table is a whole source in memory.
type table struct {
	values *tuple.Frame     // the fields to add; row 0 is all null
	rows   map[string]int32 // by tuple key
}

const (
	// entrySize is about what the map takes for a key, beside its bytes.
	entrySize = 48
	// largestTable is what a column's 32-bit offsets allow.
	largestTable = 4*option.GiB - 64*option.MiB
)

// A builder makes a table of rows of text. Each has the key's cells and then those of the fields.
type builder struct {
	table
	columns   []string // the source's names for the cells
	key       *tuple.Frame
	keyFields []int
	allFields []int
	converter tuple.Converter
	size      option.Size
	limit     option.Size
}

func (b *Bolt) load(ctx context.Context) (*table, error) {
	t := &builder{table: table{rows: map[string]int32{}}, columns: slices.Concat(b.By, b.sourceNames()), limit: min(b.MaxSize, largestTable)}
	copy(t.columns, b.Match)
	t.key, t.keyFields = b.newFrame(b.by)
	t.values, t.allFields = b.newFrame(b.made)
	for _, i := range t.allFields {
		t.values.Column(i).AppendNull()
	}
	t.values.EndRow(tuple.NoParent)
	if b.CSV != nil {
		return &t.table, option.Under("csv.path", b.CSV.read(t))
	}
	return &t.table, b.ClickHouse.read(ctx, t)
}

// newFrame returns a frame with the types of some of the layout's columns, and the numbers of its own.
func (b *Bolt) newFrame(columns []int) (*tuple.Frame, []int) {
	fields, numbers := make([]tuple.Field, len(columns)), make([]int, len(columns))
	for i, column := range columns {
		fields[i], numbers[i] = tuple.Field{Name: fmt.Sprint(i), Type: b.layout.Field(column).Type}, i
	}
	return tuple.MustSchema(fields...).NewFrame(), numbers
}

// plain is a column's name as people may write it in a header: User ID is user_id.
func plain(name string) string {
	return strings.ToLower(strings.Join(strings.Fields(strings.ReplaceAll(name, "-", " ")), "_"))
}

// locate returns where each cell is in rows with the given header, and how many of them it has.
func (t *builder) locate(header []string) (places []int, found int, err error) {
	for _, name := range t.columns {
		var exact, loose []int
		for i, other := range header {
			if other == name {
				exact = append(exact, i)
			} else if plain(other) == plain(name) {
				loose = append(loose, i)
			}
		}
		if len(exact) == 0 {
			exact = loose
		}
		switch places, found = append(places, exact...), found+min(len(exact), 1); {
		case len(exact) == 0 && err == nil:
			err = fmt.Errorf("there is no column %q; %s", name, suggest.Hint(name, header))
		case len(exact) > 1:
			err = fmt.Errorf("two columns are named %q; rename one", name)
		}
	}
	return places, found, err
}

// add takes one row, in which an empty cell is null.
func (t *builder) add(cells []string) error {
	t.key.Truncate(0)
	row := t.values.Len()
	// A key gets the type of the input's field, so that 0200 meets 200.
	for i, cell := range cells {
		var column *tuple.Column
		if i < len(t.keyFields) {
			column = t.key.Column(i)
		} else {
			column = t.values.Column(i - len(t.keyFields))
		}
		if cell == "" {
			column.AppendNull()
		} else if err := t.converter.Append(column, cell); err != nil {
			return fmt.Errorf("column %q: %w", t.columns[i], err)
		}
	}
	key := string(t.key.AppendKey(nil, 0, t.keyFields))
	switch earlier, repeats := t.rows[key]; {
	case repeats && !slices.Equal(t.values.AppendKey(nil, row, t.allFields), t.values.AppendKey(nil, int(earlier), t.allFields)):
		return fmt.Errorf("the key %q is in an earlier row with other values; keep one", strings.Join(cells[:len(t.keyFields)], ", "))
	case repeats, hasNull(t.key, 0, t.keyFields):
		t.values.Truncate(row)
		return nil
	}
	t.values.EndRow(tuple.NoParent)
	t.rows[key] = int32(row)
	if t.size += option.Size(entrySize + len(key) + t.values.Size(row, row+1)); t.size > t.limit {
		return fmt.Errorf("the rows take more than %s; raise max_size, or look up in Redis", t.limit)
	}
	return nil
}

type tableExecutor struct {
	*relay.Relay
	*refresh.Data[table]
	bolt      *Bolt
	unmatched *atomic.Int64
	key       []byte
	found     []int32
}

func (e *tableExecutor) Execute(_ context.Context, in *tuple.Frame, out topology.Output) error {
	e.Begin(in, out)
	t, unmatched := e.Current(), int64(0)
	e.found = e.found[:0]
	for row := range in.Len() {
		e.key = in.AppendKey(e.key[:0], row, e.bolt.by)
		if e.found = append(e.found, t.rows[string(e.key)]); e.found[row] == 0 {
			unmatched++
		}
	}
	for i, column := range e.bolt.made {
		if e.Used(column) {
			e.Columns[column].AppendRows(t.values.Column(i), e.found)
		}
	}
	e.unmatched.Add(unmatched)
	e.SendAll()
	return nil
}
