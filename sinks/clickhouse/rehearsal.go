package clickhouse

import (
	"context"
	"crypto/rand"
	"fmt"
	"regexp"
	"slices"

	"github.com/ClickHouse/ch-go/proto"

	"github.com/downspout-go/downspout/batching"
	"github.com/downspout-go/downspout/internal/clickhouse/server"
	"github.com/downspout-go/downspout/internal/clickhouse/sqltext"
	"github.com/downspout-go/downspout/tuple"
)

var jsonType = regexp.MustCompile(`(^|[( ])JSON\b`)

// rehearse inserts no rows, which tries the grants, the settings and the way to the server. With thorough, it
// also refuses a user who lacks what only some batches need.
func (c *courier) rehearse(ctx context.Context, t *table, columns []batching.Column, thorough bool) error {
	var fields []tuple.Field
	for _, column := range columns {
		fields = append(fields, tuple.Field{Name: column.Name, Type: column.Type})
	}
	load, err := c.packer.pack(t, []*tuple.Frame{tuple.MustSchema(fields...).NewFrame()}, nil)
	if err != nil {
		return err
	}
	for _, column := range load.columns {
		if jsonType.MatchString(column.Type) && c.host.version < 2410 {
			return server.Faultf("table", "column %q is %s, which takes JSON text only from ClickHouse 24.10, and this is %s; "+
				"make it a String or a Map, or leave it out with omit: [%[1]q]", column.Name, column.Type, c.host.versionName())
		}
	}
	var missing missingGrants
	if err := missing.note(c.insert(ctx, load, rand.Text(), maxPartitions)); err != nil {
		return err
	}
	if err := missing.noteViews(ctx, c.client, t); err != nil {
		return err
	}

	// A null that takes a DEFAULT needs input(), which needs a grant of its own before 26.5.
	if i := slices.IndexFunc(load.columns, func(f filled) bool { return f.hasDefault() && !f.values.Nullable }); i >= 0 {
		load.columns[i].nulls = numbers("UInt8", nil)
		switch err := c.insert(ctx, load, rand.Text(), maxPartitions); {
		case !server.Denied(err):
		case thorough || missing != nil:
			if err := missing.note(err); err != nil {
				return err
			}
		default:
			c.task.Log.Warn("a null in a column that has a DEFAULT will pause delivery, until the user has this grant", "error", err)
		}
	}
	if missing != nil || !c.client.OverHTTP() {
		return missing.err()
	}
	return c.proveToken(ctx, t, load.columns[0].column)
}

// proveToken sends an insert of no rows that fails only if it runs under its token. A proxy that rewrites
// inserts, or that answers for the server and sends them later, gives success instead.
func (c *courier) proveToken(ctx context.Context, t *table, first column) error {
	token := rand.Text()
	sql := fmt.Sprintf("INSERT INTO %s (%s) %s SELECT defaultValueOfTypeName(%s) WHERE throwIf(getSetting(%s) = %s, %s)",
		t.quoted(), sqltext.Name(first.Name), c.settingsClause(token, maxPartitions), sqltext.String(first.Type),
		sqltext.String(tokenSetting), sqltext.String(token), "'Downspout checks that its token arrives, and expects this error'")
	switch err := c.client.Insert(ctx, server.Insert{SQL: sql}); {
	case server.Code(err) == proto.ErrFunctionThrowIfValueIsNonZero:
		return nil
	case err != nil:
		return err
	}
	return server.Faultf("url", "leads to a proxy that does not pass an insert on as it is, with its deduplication token, "+
		"so rows could be lost or doubled; connect to ClickHouse itself, or through a proxy that does not gather or rewrite inserts")
}
