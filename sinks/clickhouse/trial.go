package clickhouse

import (
	"regexp"
	"slices"
	"strings"

	"github.com/downspout-go/downspout/internal/clickhouse/sqltext"
)

// A trial is one thing that an insert computes, as a query that stores nothing.
type trial struct {
	// uses are the columns of the sink's table that it depends on.
	uses []string
	// query is given the table's rows as a subquery. It throws for a bad row, or else lists their numbers.
	query func(rows string) string
	// what names the thing in a dead letter.
	what   string
	inView bool
}

// rowNumber is the column that numbers the rows of a trial.
const rowNumber = "_downspout_row"

var (
	constraintItem = regexp.MustCompile(`(?s)^CONSTRAINT (` + identifier + `) CHECK (.+)`)
	indexItem      = regexp.MustCompile(`(?s)^INDEX (` + identifier + `) (.+) TYPE `)
)

// A term is an expression that the server computes for each row. A rule is one that must also be true.
type term struct {
	what, sql string
	rule      bool
}

// terms returns what is computed for an insert into the named columns.
func (t *table) terms(inserted []string) []term {
	var terms []term
	firstOf := map[string]string{}
	for _, c := range t.columns {
		name := sqltext.Name(c.Name)
		if c.Expression != "" && c.Kind != "ALIAS" || strings.Contains(c.Type, "JSON") {
			terms = append(terms, term{what: "column " + name, sql: name})
		}
		if nested, _, dotted := strings.Cut(c.Name, "."); dotted && strings.HasPrefix(c.Type, "Array(") && slices.Contains(inserted, c.Name) {
			if first := firstOf[nested]; first == "" {
				firstOf[nested] = name
			} else {
				terms = append(terms, term{"the rule that the arrays of " + nested + " have one length", "length(" + first + ") = length(" + name + ")", true})
			}
		}
	}
	for _, key := range []string{t.PartitionKey, t.SortingKey} {
		if key != "" {
			terms = append(terms, term{what: "the key " + key, sql: "tuple(" + key + ")"})
		}
	}
	_, items := sqltext.Call(t.Definition)
	for _, item := range items {
		if match := constraintItem.FindStringSubmatch(item); match != nil {
			terms = append(terms, term{"constraint " + match[1] + ": " + match[2], match[2], true})
		} else if match := indexItem.FindStringSubmatch(item); match != nil {
			terms = append(terms, term{what: "index " + match[1], sql: match[2]})
		}
	}
	return terms
}

// trials returns all that could refuse a row: in the table itself, and then in its views.
func (t *table) trials(inserted []string) []trial {
	var trials []trial
	for _, term := range t.terms(inserted) {
		query := evaluating(term.sql)
		if term.rule {
			query = func(rows string) string {
				return "SELECT groupArray(" + rowNumber + ") AS rows FROM " + rows + " WHERE " + broken(term.sql)
			}
		}
		trials = append(trials, trial{uses: t.uses(term.sql), query: query, what: term.what})
	}
	for _, view := range t.views {
		trials = append(trials, t.viewTrials(view)...)
	}
	return trials
}

func (t *table) viewTrials(view *table) (trials []trial) {
	for _, query := range t.through(view) {
		trials = append(trials, trial{uses: t.readBy(view), query: query, what: "materialized view " + view.String(), inView: true})
	}
	return trials
}

// through returns queries that throw for the rows of t that a view, its target or their own views refuse.
func (t *table) through(view *table) []func(rows string) string {
	target, given := view.target, map[string]string{}
	for _, c := range view.columns {
		given[c.Name] = "_downspout_view." + sqltext.Name(c.Name)
	}
	all := []string{"*"}
	for _, term := range target.terms(view.names()) {
		if term.rule {
			term.sql = "throwIf(" + broken(term.sql) + ", " + sqltext.String("the row breaks "+term.what) + ")"
		}
		all = append(all, term.sql)
	}
	queries := []func(string) string{evaluating(strings.Join(all, ", "))}
	wanted := target.uses(target.storedColumns() + " " + strings.Join(all, " "))
	for _, next := range target.views {
		queries = append(queries, target.through(next)...)
		wanted = append(wanted, target.readBy(next)...)
	}
	targetRows := func(rows string) string {
		output := "(WITH " + sqltext.Name(t.Name) + " AS " + rows + " SELECT * FROM (" + t.unqualified(view.Select) + ")) AS _downspout_view"
		return target.rows(given, wanted, "0 AS "+rowNumber, output)
	}
	for i, query := range queries {
		queries[i] = func(rows string) string { return query(targetRows(rows)) }
	}
	return queries
}

var qualifiedName = regexp.MustCompile(`\bFROM (` + identifier + `\.` + identifier + `)`)

// unqualified drops the database where sql reads from t, so that a WITH clause can stand in for the table.
func (t *table) unqualified(sql string) string {
	return qualifiedName.ReplaceAllStringFunc(sql, func(from string) string {
		if named(strings.TrimPrefix(from, "FROM ")).quoted() == t.quoted() {
			return "FROM " + sqltext.Name(t.Name)
		}
		return from
	})
}

// rows returns a subquery with the wanted columns, as an insert from source would fill them, and another term.
// It has no WITH, whose names the old analyzer would carry into a view's query in source.
func (t *table) rows(given map[string]string, wanted []string, other, source string) string {
	return "(SELECT " + strings.TrimPrefix(t.filling(given, wanted)+", "+other, ", ") + " FROM " + source + ")"
}

// readBy returns the columns that a view of t may read.
func (t *table) readBy(view *table) []string {
	if strings.Contains(strings.ReplaceAll(view.Select, "count(*)", ""), "*") || strings.Contains(view.Select, "COLUMNS(") {
		return t.uses(view.Select + " " + t.storedColumns())
	}
	return t.uses(view.Select)
}

// storedColumns lists, as SQL, the columns that an insert fills or computes.
func (t *table) storedColumns() string {
	var names []string
	for _, c := range t.columns {
		if c.Kind != "ALIAS" {
			names = append(names, c.Name)
		}
	}
	return sqltext.List(names, sqltext.Name)
}

func broken(rule string) string { return "NOT ifNull(" + rule + ", 0)" }

// evaluating returns a query that computes sql for every row, and lists none.
func evaluating(sql string) func(rows string) string {
	return func(rows string) string {
		return "SELECT arrayResize(emptyArrayUInt32(), sum(ignore(" + sql + "))) AS rows FROM " + rows
	}
}
