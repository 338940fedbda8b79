package clickhouse

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/downspout-go/downspout/internal/clickhouse/server"
	"github.com/downspout-go/downspout/internal/clickhouse/sqltext"
	"github.com/downspout-go/downspout/internal/suggest"
)

// A table is what the server said of a table or a view. It does not change once it has been described.
type table struct {
	Database       string   `ch:"database"`
	Name           string   `ch:"name"`
	UUID           string   `ch:"id"`
	Engine         string   `ch:"engine"`
	EngineFull     string   `ch:"engine_full"`
	Definition     string   `ch:"create_table_query"`
	PartitionKey   string   `ch:"partition_key"`
	SortingKey     string   `ch:"sorting_key"`
	Select         string   `ch:"as_select"`
	ViewDatabases  []string `ch:"dependencies_database"`
	ViewNames      []string `ch:"dependencies_table"`
	TargetDatabase string   `ch:"target_database"`
	TargetName     string   `ch:"target_table"`
	Zone           string   `ch:"zone"` // the server's

	columns []column
	planned bool              // it is yet to be created
	fates   map[string]string // the names that former columns have now, or "" for those that were dropped

	views         []*table
	target        *table // of a view
	harmless      bool   // a view that takes any row
	window        int    // how many blocks it remembers
	windowSeconds int    // and for how long, if it is replicated
	async         bool   // it has its own async_insert
}

type column struct {
	Name       string `ch:"name"`
	Type       string `ch:"type"`
	Kind       string `ch:"default_kind"`
	Expression string `ch:"default_expression"`

	inKey bool // the partition key or the sorting key depends on it
}

func (c column) insertable() bool { return c.Kind != "MATERIALIZED" && c.Kind != "ALIAS" }

// hasDefault is false for an EPHEMERAL column without one, of which the server says that it is the type's own.
func (c column) hasDefault() bool {
	return c.Expression != "" && !strings.HasPrefix(c.Expression, "defaultValueOfTypeName(")
}

func (t *table) String() string { return strings.TrimPrefix(t.Database+"."+t.Name, ".") }

func (t *table) quoted() string {
	if t.Database == "" {
		return sqltext.Name(t.Name)
	}
	return sqltext.Name(t.Database) + "." + sqltext.Name(t.Name)
}

func (t *table) inDatabase() string {
	if t.Database == "" {
		return "database = currentDatabase()"
	}
	return "database = " + sqltext.String(t.Database)
}

// where is the condition that finds the table's rows in a system table.
func (t *table) where() string { return t.inDatabase() + " AND table = " + sqltext.String(t.Name) }

// column returns the named column if it can be inserted into.
func (t *table) column(name string) (column, bool) {
	i := slices.IndexFunc(t.columns, func(c column) bool { return c.Name == name && c.insertable() })
	if i < 0 {
		return column{}, false
	}
	return t.columns[i], true
}

func (t *table) names() []string {
	names := make([]string, len(t.columns))
	for i, c := range t.columns {
		names[i] = c.Name
	}
	return names
}

func (t *table) replicated() bool {
	return strings.HasPrefix(t.Engine, "Replicated") || strings.HasPrefix(t.Engine, "Shared")
}

// named returns an undescribed table for name or database.name, either of which may be in backquotes.
func named(text string) *table {
	first, rest := sqltext.Word(text, ".")
	if rest == "" {
		return &table{Name: first}
	}
	if rest[0] == '`' {
		rest, _ = sqltext.Word(rest, ".")
	}
	return &table{Database: first, Name: rest}
}

type missingTable struct{ *table }

func (m *missingTable) Error() string {
	return fmt.Sprintf("table %s does not exist, or this user has no grant on it", m.table)
}

func (m *missingTable) advice(ctx context.Context, client *server.Client) string {
	var tables []table
	_ = client.Select(ctx, &tables, "SELECT name FROM system.tables WHERE "+m.inDatabase()) // It is only a hint.
	var names []string
	for _, t := range tables {
		names = append(names, t.Name)
	}
	if nearest := suggest.Nearest(m.Name, names); nearest != "" {
		return fmt.Sprintf("did you mean %q, or create: true?", nearest)
	}
	return "create it, or set create: true"
}

// describe reads the sink's table and all that an insert into it reaches.
func (s *Sink) describe(ctx context.Context, client *server.Client) (*table, error) {
	t, err := readTable(ctx, client, named(s.Table))
	if err == nil {
		err = t.readFates(ctx, client)
	}
	if err != nil {
		return t, err
	}
	err = t.readReach(ctx, client, 0)
	if _, hidden := errors.AsType[*server.Fault](err); hidden && s.Delivery == AtLeastOnce {
		return t, nil
	}
	return t, err
}

func readTable(ctx context.Context, client *server.Client, name *table) (*table, error) {
	var found []table
	err := client.Select(ctx, &found, `SELECT database, name, toString(uuid) AS id, engine, engine_full, create_table_query,
		partition_key, sorting_key, as_select, dependencies_database, dependencies_table, COLUMNS('^target_(database|table)$'),
		timezone() AS zone FROM system.tables WHERE `+name.inDatabase()+" AND name = "+sqltext.String(name.Name))
	if err != nil {
		return nil, err
	}
	if len(found) == 0 {
		return nil, &missingTable{name}
	}
	t := &found[0]
	err = client.Select(ctx, &t.columns, "SELECT name, type, default_kind, default_expression FROM system.columns WHERE "+t.where()+" ORDER BY position")
	t.markKeys()
	return t, err
}

func (t *table) markKeys() {
	keyed := t.uses(t.PartitionKey + " " + t.SortingKey)
	for i, c := range t.columns {
		t.columns[i].inKey = slices.Contains(keyed, c.Name)
	}
}

const (
	identifier = "(?:`(?:[^`\\\\]|\\\\.)*`|\\w+)"
	// maxViewDepth ends the walk through views that feed each other in a ring.
	maxViewDepth = 16
)

var viewTarget = regexp.MustCompile(`^CREATE MATERIALIZED VIEW ` + identifier + `\.` + identifier + `(?: UUID '\S+')? TO (` + identifier + `\.` + identifier + `)`)

// readReach reads the table's window, its materialized views, their targets, and so on.
func (t *table) readReach(ctx context.Context, client *server.Client, depth int) error {
	if depth > maxViewDepth {
		return server.Faultf("table", "the materialized views of %s are nested more than %d deep", t, maxViewDepth)
	}
	read := func(name *table) (*table, error) {
		found, err := readTable(ctx, client, name)
		if _, hidden := errors.AsType[*missingTable](err); hidden {
			return nil, server.Faultf("table", "%s feeds %s, which is missing or hidden from this user, so deduplication cannot be checked; "+
				"run GRANT SHOW TABLES, SHOW COLUMNS ON %s TO the user", t, name, name.quoted())
		}
		return found, err
	}
	for i, name := range t.ViewNames {
		view, err := read(&table{Database: t.ViewDatabases[i], Name: name})
		if err != nil {
			return err
		}
		if view.Engine != "MaterializedView" {
			continue
		}
		if view.target, err = read(view.targetName()); err != nil {
			return err
		}
		if err := view.target.readReach(ctx, client, depth+1); err != nil {
			return err
		}
		view.harmless = t.isHarmless(view)
		t.views = append(t.views, view)
	}
	return t.readWindow(ctx, client)
}

// targetName returns where a view stores its rows. Only recent servers say so outright.
func (t *table) targetName() *table {
	if t.TargetName != "" {
		return &table{Database: t.TargetDatabase, Name: t.TargetName}
	}
	if match := viewTarget.FindStringSubmatch(t.Definition); match != nil {
		return named(match[1])
	}
	if strings.Trim(t.UUID, "0-") == "" {
		return &table{Database: t.Database, Name: ".inner." + t.Name}
	}
	return &table{Database: t.Database, Name: ".inner_id." + t.UUID}
}

// uses returns the columns that sql may depend on, directly or through the expressions of others.
func (t *table) uses(sql string) []string {
	var names []string
	for pending := []string{sql}; len(pending) > 0; pending = pending[1:] {
		for _, c := range t.columns {
			if !slices.Contains(names, c.Name) && mentions(pending[0], c.Name) {
				names, pending = append(names, c.Name), append(pending, c.Expression)
			}
		}
	}
	return names
}

// mentions errs on the side of yes. A name with odd characters may be escaped, so any quoted name may be it.
func mentions(sql, name string) bool {
	if strings.ContainsFunc(name, func(r rune) bool { return r < ' ' || r == '`' || r == '\'' || r == '\\' }) {
		return strings.Contains(sql, "`")
	}
	return strings.Contains(sql, name) &&
		regexp.MustCompile(`(^|\W)`+regexp.QuoteMeta(strings.ToValidUTF8(name, "\uFFFD"))+`(\W|$)`).MatchString(sql)
}

// selectText returns an expression's value in a query's first row, or "".
func selectText(ctx context.Context, client *server.Client, expression, from string) (string, error) {
	var rows []struct {
		Text string `ch:"text"`
	}
	if err := client.Select(ctx, &rows, "SELECT toString("+expression+") AS text FROM "+from); err != nil || len(rows) == 0 {
		return "", err
	}
	return rows[0].Text, nil
}
