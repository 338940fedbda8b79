//go:build compat

package clickhouse_test

import (
	"testing"

	"github.com/downspout-go/downspout/internal/dev/devserver"
	"github.com/downspout-go/downspout/internal/dev/servertest"
)

func startVersion(t *testing.T, version string) database {
	db := servertest.ClickHouse(t, devserver.ClickHouseOptions{Version: version})
	return database{db, "http", db.HTTPAddr}
}

func TestCompatOlderVersions(t *testing.T) {
	for _, version := range []string{"24.8", "25.8", "26.3"} {
		for name, test := range map[string]func(*testing.T, database){
			"Maps": lowCardinalityInsideAMap,
		} {
			t.Run(version+"/"+name, func(t *testing.T) { test(t, startVersion(t, version)) })
		}
	}
}
