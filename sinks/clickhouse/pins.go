package clickhouse

import (
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/downspout-go/downspout/internal/clickhouse/server"
	"github.com/downspout-go/downspout/internal/clickhouse/sqltext"
)

const (
	tokenSetting         = "insert_deduplication_token"
	partitionLimit       = "max_partitions_per_insert_block"
	partitionLimitThrows = "throw_on_max_partitions_per_insert_block"
	silenceLimit         = "receive_timeout"
	memoryLimit          = "max_memory_usage"

	// endless is the largest block size that the server takes without a warning in its log.
	endless = "4294967296"
)

// A pin is a setting that the sink gives every insert, whatever the user's profile says.
type pin struct {
	name, value string
	// harm says what could happen if the profile forces another value, or "" if delivery stays right.
	harm func(forced forcing) string
}

// A forcing is a value that a profile forces on a pin, and where the insert goes.
type forcing struct {
	value       string
	host        *host
	table       *table
	exactlyOnce bool
}

const (
	lost    = "rows could be acknowledged and not stored"
	doubled = "a batch that is sent again could be stored twice"
)

func harmless(forcing) string { return "" }
func loses(forcing) string    { return lost }

func onlyIf(condition bool, harm string) string {
	if condition {
		return harm
	}
	return ""
}

func doubles(f forcing) string      { return onlyIf(f.exactlyOnce, doubled) }
func losesInViews(f forcing) string { return onlyIf(len(f.table.views) > 0, lost) }

func doublesInViews(f forcing) string { return onlyIf(len(f.table.views) > 0, doubles(f)) }

func losesInShards(f forcing) string {
	return onlyIf(slices.ContainsFunc(f.table.stores(), func(t *table) bool { return t.Engine == "Distributed" }), lost)
}

// splitsViews accepts the server's default size for a block, which the output of a view seldom reaches.
func splitsViews(usual int) func(forcing) string {
	return func(f forcing) string { return onlyIf(f.value != "0" && number(f.value) < usual, doublesInViews(f)) }
}

// overflowModes can turn a limit that is passed from an error into a result that lacks rows. Each has its limits.
var overflowModes = map[string][]string{
	"timeout_overflow_mode":      {"max_execution_time", "max_estimated_execution_time"},
	"timeout_overflow_mode_leaf": {"max_execution_time_leaf"},
	"read_overflow_mode":         {"max_rows_to_read", "max_bytes_to_read"},
	"read_overflow_mode_leaf":    {"max_rows_to_read_leaf", "max_bytes_to_read_leaf"},
	"result_overflow_mode":       {"max_result_rows", "max_result_bytes"},
	"group_by_overflow_mode":     {"max_rows_to_group_by"},
	"sort_overflow_mode":         {"max_rows_to_sort", "max_bytes_to_sort"},
	"distinct_overflow_mode":     {"max_rows_in_distinct", "max_bytes_in_distinct"},
	"set_overflow_mode":          {"max_rows_in_set", "max_bytes_in_set"},
	"join_overflow_mode":         {"max_rows_in_join", "max_bytes_in_join"},
	"transfer_overflow_mode":     {"max_rows_to_transfer", "max_bytes_to_transfer"},
}

// pins has no value for those that settings fills in for each insert.
var pins = append([]pin{
	{tokenSetting, "", loses},
	{"insert_deduplicate", "1", doubles},
	{"deduplicate_insert", "enable", func(f forcing) string { return onlyIf(f.value == "disable", doubles(f)) }},
	{"deduplicate_insert_select", "enable_when_possible", func(f forcing) string { return onlyIf(f.value == "disable", doubles(f)) }},
	{"deduplicate_blocks_in_dependent_materialized_views", "1", doublesInViews},
	{"async_insert", "0", doubles},
	{"input_format_connection_handling", "0", doubles},

	// These acknowledge an insert before it is stored, or though some of it is not.
	{"wait_for_async_insert", "1", func(f forcing) string { return onlyIf(!f.exactlyOnce, lost) }},
	{"distributed_foreground_insert", "1", losesInShards},
	{"skip_unavailable_shards", "0", losesInShards},
	{"materialized_views_ignore_errors", "0", losesInViews},
	{"ignore_materialized_views_with_dropped_target_table", "0", harmless}, // The sink pauses for a missing target.
	{"limit", "0", loses},
	{"offset", "0", loses},
	{"additional_result_filter", "", loses},

	// Blocks are known by their number, so there must be just one, for the table and for each view.
	{"use_strict_insert_block_limits", "0", doubles},
	{"max_insert_block_size", endless, harmless},
	{"max_insert_block_size_bytes", "0", harmless},
	{"min_insert_block_size_rows", endless, splitsViews(1_000_000)},
	{"min_insert_block_size_bytes", endless, splitsViews(256_000_000)},
	{"min_insert_block_size_rows_for_materialized_views", endless, splitsViews(1_000_000)},
	{"min_insert_block_size_bytes_for_materialized_views", endless, splitsViews(256_000_000)},
	{"max_insert_threads", "1", harmless},

	// safeWindow judges these two.
	{partitionLimit, "", harmless},
	{partitionLimitThrows, "1", harmless},
	// A column that has been retyped should fail the insert. The server's conversion would wrap values.
	{"input_format_native_allow_types_conversion", "0", harmless},
	// An attempt that was cut off holds the batch's query id until the server gives up on it too.
	{silenceLimit, "", harmless},
	{"replace_running_query", "0", harmless},
}, overflowPins()...)

func overflowPins() (list []pin) {
	for _, name := range slices.Sorted(maps.Keys(overflowModes)) {
		list = append(list, pin{name, "throw", func(f forcing) string {
			isSet := func(limit string) bool { return strings.Trim(f.host.settings[limit].value, "0") != "" }
			return onlyIf(slices.ContainsFunc(overflowModes[name], isSet), lost)
		}})
	}
	return list
}

// trueResults are the settings under which the sink's own queries give all their rows, as they are now.
var trueResults = map[string]string{
	"use_query_cache": "0", "limit": "0", "offset": "0", "additional_result_filter": "",
	"timeout_overflow_mode": "throw", "read_overflow_mode": "throw", "result_overflow_mode": "throw",
	"group_by_overflow_mode": "throw", "sort_overflow_mode": "throw",
}

// conflicts reports whether one of the user's settings asks for something other than a pin does.
func (s Setting) conflicts() bool {
	return slices.ContainsFunc(pins, func(p pin) bool { return p.name == s.Name && (p.value != s.Value || p.value == "") })
}

// checkProfile refuses a profile that forces a value on a pin, if that could lose or double rows.
func (h *host) checkProfile(t *table, exactlyOnce bool) error {
	if mode := h.settings["readonly"].value; number(mode) != 0 {
		return server.Faultf("url", "has a user who lacks a permission: its profile has readonly = %s; use another user", mode)
	}
	for _, pin := range pins {
		setting := h.settings[pin.name]
		value := setting.nearest(pin.value)
		if value == pin.value && (pin.name != tokenSetting || !setting.fixed) {
			continue
		}
		if harm := pin.harm(forcing{value, h, t, exactlyOnce}); harm != "" {
			return server.Faultf("url", "has a user whose profile forces %s = %s, so %s; lift that constraint, or use another user",
				pin.name, sqltext.String(value), harm)
		}
	}
	return nil
}

// settingsClause returns an insert's SETTINGS. They are in the statement since a proxy may drop URL parameters.
// It leaves out what the host does not have, or does not let this user change.
func (c *courier) settingsClause(token string, partitions int) string {
	values := map[string]string{}
	for _, setting := range c.sink.Settings {
		values[setting.Name] = setting.Value
	}
	for _, pin := range pins {
		values[pin.name] = c.host.settings[pin.name].nearest(pin.value)
	}
	values[tokenSetting] = token
	values[partitionLimit] = c.host.settings[partitionLimit].nearest(strconv.Itoa(partitions))
	values[silenceLimit] = c.silence()
	var terms []string
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if setting, known := c.host.settings[name]; known && !setting.fixed {
			terms = append(terms, name+"="+sqltext.String(values[name]))
		}
	}
	return "SETTINGS " + strings.Join(terms, ",")
}

// silence returns for how many seconds the server is to wait for the rest of an insert.
func (c *courier) silence() string {
	return c.host.settings[silenceLimit].nearest(strconv.Itoa(int(math.Ceil(c.client.Patience.Seconds()))))
}
