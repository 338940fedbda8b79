package clickhouse

import (
	"regexp"
	"slices"

	"github.com/downspout-go/downspout/batching"
	"github.com/downspout-go/downspout/internal/clickhouse/sqltext"
	"github.com/downspout-go/downspout/option"
)

var unrepeatable = regexp.MustCompile(`(?i)\b(now\w*|today|yesterday|rand\w*|generate\w+|current_?(timestamp|date)|UTC_?timestamp)\(`)

// checkPartitionKey refuses a key that the server makes up, in the table or in any that its views fill, since a block
// is only recognised in the same partition.
func (t *table) checkPartitionKey(filled []batching.Column) error {
	given := map[string]string{}
	for _, c := range filled {
		given[c.Name] = ""
	}
	return t.checkMadeUp(given)
}

// checkMadeUp is checkPartitionKey for an insert that has the given columns. The value of each is the unrepeatable
// expression that it follows from, or "".
func (t *table) checkMadeUp(given map[string]string) error {
	open := &table{columns: slices.Clone(t.columns)}
	for i, c := range open.columns {
		if _, isGiven := given[c.Name]; isGiven {
			open.columns[i].Expression = ""
		}
	}
	// madeUp returns a column that sql depends on and that differs from one attempt to the next, with the reason.
	madeUp := func(sql string) (name, expression string) {
		used := open.uses(sql)
		for _, c := range open.columns {
			if expression = c.Expression + given[c.Name]; slices.Contains(used, c.Name) && unrepeatable.MatchString(expression) {
				return c.Name, expression
			}
		}
		return "", ""
	}
	if name, expression := madeUp(t.PartitionKey); name != "" {
		return option.Errorf("table", "%s is partitioned by column %q, which is %s, so a batch that is sent again could land in another partition; "+
			"fill the column from a field such as _received_at, %s", t, name, expression, orAtLeastOnce)
	}
	for _, view := range t.views {
		selected := map[string]string{}
		for _, c := range view.columns {
			expression := sqltext.Aliased(view.Select, c.Name)
			if !unrepeatable.MatchString(expression) {
				_, expression = madeUp(expression)
			}
			selected[c.Name] = expression
		}
		if err := view.target.checkMadeUp(selected); err != nil {
			return err
		}
	}
	return nil
}
