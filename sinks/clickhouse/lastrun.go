package clickhouse

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/downspout-go/downspout/batching"
	"github.com/downspout-go/downspout/internal/clickhouse/sqltext"
	"github.com/downspout-go/downspout/internal/disk"
	"github.com/downspout-go/downspout/option"
)

// A lastRun is how the sink found its table when it last started. It shows a rename that the server does
// not: the user may not read system.mutations, or that has forgotten it.
type lastRun struct {
	Columns []string
	Filled  map[string]string // each column's field
	Added   []string          `json:",omitempty"` // the columns that came after the first start
}

// fit returns what fills t's columns. Those that have appeared since the sink first filled it need no field.
func (c *courier) fit(ctx context.Context, t *table) ([]batching.Column, error) {
	var last lastRun
	loadNote(c.lastRunPath(t), &last) // Without a record, this is the first start.
	if err := c.checkLastRun(t, last); err != nil {
		return nil, err
	}
	// With shared state the record stays behind on another machine. Any column that has no field may then be new.
	if last.Columns == nil && c.task.Shared && c.task.Ran && !t.planned {
		hasRows, err := selectText(ctx, c.client, "ifNull(total_rows, 0) > 0",
			"system.tables WHERE "+t.inDatabase()+" AND name = "+sqltext.String(t.Name))
		if err != nil {
			return nil, err
		}
		for _, column := range t.columns {
			if hasRows == "1" && !column.hasDefault() && c.task.Input.Index(c.sink.sourceIn(t, column)) < 0 && column.Name != c.sink.Rest {
				last.Added = append(last.Added, column.Name)
			}
		}
	}
	c.sink.added = nil
	for _, column := range t.columns {
		isNew := last.Columns != nil && !slices.Contains(last.Columns, column.Name) && !t.wasRenamed(column, last.Columns)
		if (isNew || slices.Contains(last.Added, column.Name)) && !c.sink.wouldBeUndated(t, column) {
			c.sink.added = append(c.sink.added, column.Name)
		}
	}
	filled, err := c.sink.match(t, c.task.Input)
	if err != nil {
		return nil, err
	}
	defaulted := slices.DeleteFunc(slices.Clone(c.sink.added), func(name string) bool {
		_, insertable := t.column(name)
		return !insertable || fills(filled, name) || slices.Contains(c.sink.Omit, name)
	})
	if len(defaulted) > 0 && c.task.Index == 0 {
		c.task.Log.Info("columns that were added to the table have no field that fits, and take their default",
			"table", t.String(), "columns", strings.Join(defaulted, ", "))
	}
	return filled, nil
}

func (c *courier) lastRunPath(t *table) string {
	return filepath.Join(c.task.Dir, fmt.Sprintf("columns-%.8x.json", sha256.Sum256([]byte(t.quoted()+t.UUID))))
}

// checkLastRun refuses a table that has lost a filled column and gained another, until the options say what
// fills the new one. If it is the old one renamed, it would else take its DEFAULT, or JSON's null, unnoticed.
func (c *courier) checkLastRun(t *table, last lastRun) error {
	added := slices.DeleteFunc(t.names(), func(name string) bool {
		_, insertable := t.column(name)
		return !insertable || slices.Contains(last.Columns, name)
	})
	unsettled := slices.IndexFunc(added, func(name string) bool {
		return c.sink.mapping(name) < 0 && name != c.sink.Rest && !slices.Contains(c.sink.Omit, name)
	})
	for _, gone := range slices.Sorted(maps.Keys(last.Filled)) {
		_, explained := t.fates[gone]
		followed := slices.ContainsFunc(added, func(name string) bool { return c.sink.source(name) == last.Filled[gone] })
		if unsettled >= 0 && !explained && !followed && !slices.Contains(t.names(), gone) {
			return option.Errorf("columns", "%s has lost column %q and gained %q since the last start, and it is not known whether that was dropped or renamed; "+
				"if it was renamed, add columns: [{name: %[3]q, from: %[4]q}], and otherwise name %[3]q in columns or omit", t, gone, added[unsettled], last.Filled[gone])
		}
	}
	return nil
}

func (c *courier) saveLastRun(t *table, filled []batching.Column) error {
	run := lastRun{Columns: t.names(), Filled: map[string]string{}, Added: c.sink.added}
	for _, column := range filled {
		if column.Name != c.sink.Rest { // The rest option has to name its column.
			run.Filled[column.Name] = column.From
		}
	}
	return c.saveNote(c.lastRunPath(t), run)
}

func (c *courier) saveNote(path string, note any) error {
	text, _ := json.Marshal(note) // It has nothing that can fail.
	if saved, _ := os.ReadFile(path); bytes.Equal(saved, text) {
		return nil
	}
	if err := disk.OS.MkdirAll(c.task.Dir); err != nil {
		return err
	}
	return disk.WriteFile(disk.OS, path, text)
}
