package clickhouse

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"

	"github.com/downspout-go/downspout/internal/clickhouse/server"
	"github.com/downspout-go/downspout/internal/clickhouse/sqltext"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/tuple"
)

var alteration = regexp.MustCompile(`(?:^|\(|, )(?:RENAME|DROP) COLUMN (?:IF EXISTS )?(` + identifier + `(?:\.\w+)*)(?: TO (` + identifier + `(?:\.\w+)*))?`)

// readFates reads what became of the table's former columns. The server remembers its last hundred changes.
func (t *table) readFates(ctx context.Context, client *server.Client) error {
	var changes []struct {
		Command string `ch:"command"`
	}
	err := client.Select(ctx, &changes, "SELECT command FROM system.mutations WHERE "+t.where()+" ORDER BY create_time, length(mutation_id), mutation_id")
	if server.Denied(err) {
		return nil
	}
	t.fates = map[string]string{}
	for _, change := range changes {
		for _, match := range alteration.FindAllStringSubmatch(change.Command, -1) {
			from, _ := sqltext.Word(match[1], " ")
			to, _ := sqltext.Word(match[2], " ")
			for former, current := range t.fates {
				if current == from {
					t.fates[former] = to
				}
			}
			t.fates[from] = to
		}
	}
	return err
}

// wasRenamed reports whether c is one of the former columns under a new name.
func (t *table) wasRenamed(c column, former []string) bool {
	return slices.ContainsFunc(former, func(name string) bool { return t.fates[name] == c.Name })
}

// formerNames returns the names by which a renamed column may still have to be filled, unless the options settle that.
func (s *Sink) formerNames(t *table, c column) (names []string) {
	for _, former := range slices.Sorted(maps.Keys(t.fates)) {
		if _, taken := t.column(former); !taken && t.fates[former] == c.Name && s.mapping(c.Name) < 0 {
			names = append(names, former)
		}
	}
	return names
}

// checkRenamed refuses a column whose values may still come under its old name. A field of the new name is no
// proof that they do not, since JSON has whatever fields are asked for.
func (s *Sink) checkRenamed(t *table, c column, input *tuple.Schema) error {
	for _, former := range s.formerNames(t, c) {
		if slices.Contains(input.Offered(), former) {
			return option.Errorf("columns", "column %q of %s was renamed from %q; say which field fills it, as in columns: [{name: %[1]q, from: %[3]q}]", c.Name, t, former)
		}
	}
	return nil
}

// followRenames returns frames whose fields have the names that their columns have now. It pauses delivery
// if a column is gone for no known reason, and one that the frames do not fill could be it under a new name.
func (c *courier) followRenames(t *table, frames []*tuple.Frame) ([]*tuple.Frame, error) {
	fields, renamed := slices.Clone(frames[0].Schema().Fields()), false
	var unfilled, unexplained []string
	for _, other := range t.columns {
		if other.insertable() && frames[0].Schema().Index(other.Name) < 0 {
			unfilled = append(unfilled, other.Name)
		}
	}
	for i, field := range fields {
		if _, found := t.column(field.Name); found {
			delete(c.dropped, field.Name)
			continue
		}
		fate, known := t.fates[field.Name]
		mapped := slices.IndexFunc(unfilled, func(name string) bool {
			other, _ := t.column(name)
			return c.sink.sourceIn(t, other) == field.Name
		})
		if mapped >= 0 {
			fate = cmp.Or(fate, unfilled[mapped])
		}
		if at := slices.Index(unfilled, fate); at >= 0 {
			c.warnOnce(fmt.Sprintf("column %q of %s is now %q, and gets its values; before a restart, name its field in columns", field.Name, t, fate))
			fields[i].Name, unfilled, renamed = fate, slices.Delete(unfilled, at, at+1), true
		} else if !known || fate != "" {
			unexplained = append(unexplained, field.Name)
		}
	}
	for _, gone := range unexplained {
		_, sawIt := c.first.column(gone)
		candidates := slices.DeleteFunc(slices.Clone(unfilled), func(name string) bool {
			_, sawBoth := c.first.column(name) // Columns that stood side by side cannot be the same one.
			return sawIt && sawBoth || slices.Contains(c.sink.Omit, name)
		})
		if len(candidates) > 0 && !c.dropped[gone] {
			return nil, fmt.Errorf("a batch has values for column %q, which %s now lacks, and it is not known whether that was dropped or renamed; "+
				"run GRANT SELECT ON system.mutations TO the user, or restart with columns: [{name: NEW_NAME, from: %[1]q}] if it was renamed, and with omit: [%[3]s] if not",
				gone, t, sqltext.List(candidates, strconv.Quote))
		}
		c.dropped[gone] = true
	}
	if !renamed {
		return frames, nil
	}
	return viewAs(fields, frames), nil
}

// viewAs returns the frames' leading columns as other fields.
func viewAs(fields []tuple.Field, frames []*tuple.Frame) []*tuple.Frame {
	schema, views := tuple.MustSchema(fields...), make([]*tuple.Frame, len(frames))
	for i, frame := range frames {
		columns := make([]*tuple.Column, len(fields))
		for j := range columns {
			columns[j] = frame.Column(j)
		}
		views[i] = frame.View(schema, columns)
	}
	return views
}
