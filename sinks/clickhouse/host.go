package clickhouse

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"

	driver "github.com/ClickHouse/clickhouse-go/v2"

	"github.com/downspout-go/downspout/internal/clickhouse/server"
	"github.com/downspout-go/downspout/internal/clickhouse/sqltext"
)

// A host is what a server said of its version, and of the settings as this user's profile has them.
type host struct {
	version  int // 2408 for 24.8
	settings map[string]constrained
}

// A constrained setting has a value, and bounds that are empty if there are none.
type constrained struct {
	value, lowest, highest string
	fixed                  bool
}

// readHost also has the client's later queries undo what the profile would do to their results.
func readHost(ctx context.Context, client *server.Client, users []Setting) (*host, error) {
	names := slices.AppendSeq([]string{"readonly", memoryLimit}, maps.Keys(trueResults))
	for _, pin := range pins {
		names = append(names, pin.name)
	}
	for _, limits := range overflowModes {
		names = append(names, limits...)
	}
	for _, setting := range users {
		names = append(names, setting.Name)
	}
	// It is one row, since the profile may limit how many a result has.
	var rows []struct {
		Version  string     `ch:"server_version"`
		Settings [][]string `ch:"found"`
	}
	client.QuerySettings = nil
	err := client.Select(ctx, &rows, "SELECT version() AS server_version, "+
		"groupArray([name, value, ifNull(min, ''), ifNull(max, ''), toString(readonly)]) AS found "+
		"FROM system.settings WHERE name IN ("+sqltext.List(names, sqltext.String)+")")
	if err != nil {
		return nil, err
	}
	if len(rows) == 0 {
		return nil, server.Faultf("url", "has a user whose profile hides the rows of a result; remove offset or the result filter from it")
	}
	var year, month int
	_, _ = fmt.Sscanf(rows[0].Version, "%d.%d", &year, &month) // Every release is numbered so.
	h := &host{version: 100*year + month, settings: map[string]constrained{}}
	for _, s := range rows[0].Settings {
		h.settings[s[0]] = constrained{value: s[1], lowest: s[2], highest: s[3], fixed: s[4] != "0"}
	}
	client.QuerySettings = driver.Settings{}
	for name, want := range trueResults {
		if s, known := h.settings[name]; known && s.nearest(want) != s.value {
			client.QuerySettings[name] = s.nearest(want)
		}
	}
	return h, nil
}

// nearest returns want, or the value nearest to it that the profile allows.
func (s constrained) nearest(want string) string {
	switch {
	case s.fixed:
		return s.value
	case s.lowest != "" && number(want) < number(s.lowest):
		return s.lowest
	case s.highest != "" && number(want) > number(s.highest):
		return s.highest
	}
	return want
}

// number returns the value of a setting, or 0 if it is not a whole number.
func number(value string) int {
	n, _ := strconv.Atoi(value)
	return n
}

func (h *host) versionName() string { return fmt.Sprintf("%d.%d", h.version/100, h.version%100) }

// placesPerBlock is how many places of a deduplication window one block takes. From 26.2, and before 26.7,
// the server may store two hashes for each.
func (h *host) placesPerBlock() int {
	if h.version >= 2602 && h.version < 2607 {
		return 2
	}
	return 1
}

// remembered returns how many blocks a store recognises.
func (h *host) remembered(store *table) int { return store.window / h.placesPerBlock() }

// partitions returns the most that one insert can touch: maxPartitions, unless the profile has its own limit.
// It is 0 if the profile allows no limit.
func (h *host) partitions() int {
	if h.settings[partitionLimitThrows].nearest("1") != "1" {
		return 0
	}
	return number(h.settings[partitionLimit].nearest(strconv.Itoa(maxPartitions)))
}
