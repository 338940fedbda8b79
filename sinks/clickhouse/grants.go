package clickhouse

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/downspout-go/downspout/internal/clickhouse/server"
)

var (
	neededGrant = regexp.MustCompile(`necessary to have (?:the )?grant (.+?)(?:\.?$|\. \(|: while)`)
	sourceTable = regexp.MustCompile(`\b(?:FROM|JOIN|IN) \(?(` + identifier + `\.` + identifier + `)`)
)

// missingGrants gathers what the server's denials ask for, so that one message names them all.
type missingGrants []string

// note keeps the grant that err asks for, and returns any other error.
func (m *missingGrants) note(err error) error {
	exception, _ := errors.AsType[*server.Exception](err)
	if !server.Denied(err) {
		return err
	}
	match := neededGrant.FindStringSubmatch(exception.Message)
	if match == nil {
		return err
	}
	grant := match[1]
	if table, vague := strings.CutPrefix(grant, "SELECT for at least one column on "); vague {
		grant = "SELECT ON " + table
		if slices.ContainsFunc(*m, func(had string) bool { return strings.HasPrefix(had, "SELECT") && strings.HasSuffix(had, " ON "+table) }) {
			return nil
		}
	}
	if !slices.Contains(*m, grant) {
		*m = append(*m, grant)
	}
	return nil
}

func (m missingGrants) err() error {
	if len(m) == 0 {
		return nil
	}
	return server.Faultf("url", "has a user who lacks a permission; run GRANT %s TO the user", strings.Join(m, ", "))
}

// noteViews finds what the queries of t's views may not read. Unless a view has a definer, it runs as the user
// who inserts, and only once there are rows.
func (m *missingGrants) noteViews(ctx context.Context, client *server.Client, t *table) error {
	for _, view := range t.views {
		if head, _, _ := strings.Cut(view.Definition, " AS "); strings.Contains(head, " SQL SECURITY ") {
			continue
		}
		queries := []string{view.Select}
		// The server names only the first table that is denied.
		if sources := sourceTable.FindAllStringSubmatch(view.Select, -1); len(sources) > 1 {
			for _, source := range sources {
				queries = append(queries, "SELECT 1 FROM "+source[1])
			}
		}
		for _, query := range queries {
			if err := m.note(client.Exec(ctx, "EXPLAIN "+query)); err != nil && server.Passing(err) {
				return err
			}
		}
		if err := m.noteViews(ctx, client, view.target); err != nil {
			return err
		}
	}
	return nil
}

// helpfulTables are the system tables that delivery can do without, and what it then cannot do.
var helpfulTables = []struct{ name, without string }{
	{"system.parts", "every batch that is sent again is reported as a possible duplicate"},
	{"system.query_log", "a batch that the table has forgotten cannot be looked up, and is sent again"},
	{"system.mutations", "a renamed column pauses delivery"},
}

// helpfulGrants returns a line for each of them that the user may not read.
func (c *courier) helpfulGrants(ctx context.Context) (lines []string) {
	for _, table := range helpfulTables {
		if server.Denied(c.client.Exec(ctx, "EXPLAIN SELECT 1 FROM "+table.name)) {
			lines = append(lines, "without GRANT SELECT ON "+table.name+", "+table.without)
		}
	}
	return lines
}
