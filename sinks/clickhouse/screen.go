package clickhouse

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/downspout-go/downspout/internal/clickhouse/server"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// screen tries a batch on the views that could refuse a row, and refuses those rows. The server stores a
// block before it runs the views, so by then a dead letter would be a copy of a row that the table has.
func (c *courier) screen(ctx context.Context, t *table, batch topology.Batch) error {
	stranded := c.stranded == batch.Token
	for _, view := range t.views {
		if view.harmless && !stranded {
			continue
		}
		for _, trial := range t.viewTrials(view) {
			_, err := c.try(ctx, t, batch.Frames, trial)
			if err != nil && server.Passing(err) {
				return err
			}
			if !server.MayBeData(err) {
				continue
			}
			if _, err := c.try(ctx, t, []*tuple.Frame{batch.Frames[0].Schema().NewFrame()}, trial); err != nil && !server.Passing(err) {
				continue // The fault is not in the rows, and may be the trial's own.
			}
			if stranded {
				return c.strand(batch, err)
			}
			if err := c.confirm(ctx); err != nil {
				return err
			}
			if err := c.isolate(ctx, c.table.Load(), batch); err != nil {
				return err
			}
		}
	}
	return nil
}

// strand pauses delivery of a batch that the table took and a view refused. That happens with a view too
// new to have been screened.
func (c *courier) strand(batch topology.Batch, cause error) error {
	c.stranded = batch.Token
	return fmt.Errorf("a materialized view refuses rows that %s has stored already; change the view so that it takes them, or drop it: %w", c.table.Load(), cause)
}

var (
	functionCall = regexp.MustCompile(`(\w+)\(`)
	// totalFunction takes any value of the types that it accepts.
	totalFunction = regexp.MustCompile(`^((count|sum|min|max|avg|any|anyLast|argM(in|ax)|uniq\w*|quantiles?(TDigest|Timing)?|topK)(If)?(Simple)?(State)?|` +
		`toStartOf(Minute|FiveMinutes|TenMinutes|FifteenMinutes|Hour|Day|Week|Month)|toYYYYMM(DD)?|toHour|toString|` +
		`tuple|if|ifNull|coalesce|length|lower|upper|empty|notEmpty|startsWith|endsWith|cityHash64|sipHash64|domain|path|cutQueryString)$`)
	riskyOperator = regexp.MustCompile(`%|::|\b(DIV|MOD|JOIN|I?LIKE|INTERVAL|SETTINGS)\b|\bSELECT\b.*\bSELECT\b`)
	// lenientType is converted to another of its kind without an exception.
	lenientType = regexp.MustCompile(`^(U?Int\d+|Float\d+|DateTime(\(.*)?)$`)
)

// cannotThrow reports whether sql over t's columns is plainly safe. It errs on the side of no.
func (t *table) cannotThrow(sql string) bool {
	used := t.uses(sql)
	for _, c := range t.columns {
		if slices.Contains(used, c.Name) && strings.Contains(c.Type, "Decimal") {
			return false // Its arithmetic checks for overflow.
		}
		if strings.HasPrefix(c.Type, "Date") {
			sql = strings.ReplaceAll(sql, "toDate("+c.Name+")", "")
		}
	}
	return !riskyOperator.MatchString(sql) &&
		!slices.ContainsFunc(functionCall.FindAllStringSubmatch(sql, -1), func(call []string) bool { return !totalFunction.MatchString(call[1]) })
}

// isHarmless reports whether a view of t takes any row, as the usual rollup does, and so need not be tried first.
func (t *table) isHarmless(view *table) bool {
	target := view.target
	for _, given := range view.columns {
		stored, found := target.column(given.Name)
		wrapped := stored.Type == "LowCardinality("+given.Type+")" || given.Type == "LowCardinality("+stored.Type+")" ||
			strings.HasPrefix(stored.Type, "SimpleAggregateFunction(") && strings.HasSuffix(stored.Type, ", "+given.Type+")")
		if found && stored.Type != given.Type && !wrapped && (!lenientType.MatchString(stored.Type) || !lenientType.MatchString(given.Type)) {
			return false
		}
	}
	return t.cannotThrow(view.Select) &&
		!slices.ContainsFunc(target.columns, func(c column) bool { return !target.cannotThrow(c.Expression) }) &&
		!slices.ContainsFunc(target.terms(view.names()), func(term term) bool { return term.rule || !target.cannotThrow(term.sql) }) &&
		!slices.ContainsFunc(target.views, func(next *table) bool { return !next.harmless })
}
