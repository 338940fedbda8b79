//go:build compat

package clickhouse_test

import (
	"fmt"
	"testing"

	"github.com/downspout-go/downspout/sinks/clickhouse"
)

// TestCompatOlderVersions runs the tests that need no users, no native protocol and no two queries at once.
func TestCompatOlderVersions(t *testing.T) {
	tests := map[string]func(*testing.T){
		"LostReply":      TestALostReplyCountsOnceInTheTableAndItsView,
		"Crashes":        TestCrashesWithASmallWindowAndAChangingConfigCountOnce,
		"AnotherForm":    TestALandedBatchIsRecognisedWhenItIsSentInAnotherForm,
		"ChangedTable":   TestASavedBatchMeetsAChangedTable,
		"ChangedColumns": TestColumnsMayChangeWhileRunning,
		"Crowding":       TestAResendThatOthersMayHavePushedOutIsCounted,
		"Partitions":     TestABatchOverManyPartitionsIsSplitByPartition,
		"ViewPartitions": TestAViewOverManyPartitionsGetsTheBatchWhole,
		"RefusedRows":    TestRowsThatOnlyTheServerRefusesAreIsolated,
		"RefusingView":   TestARowThatAViewRefusesIsStoredNowhereUntilItIsReplayed,
		"Trials":         TestTrialsLeaveOutColumnsThatTheyDoNotNeed,
		"TwoViews":       TestTwoViewsIntoOneTargetCountOnceEach,
		"Chproxy":        TestAProxyThatDropsParametersIsExact,
		"Maps":           TestLowCardinalityInsideAMap,
		"Defaults":       TestNullsTakeTheColumnsDefault,
		"Design":         TestCreateTakesADesign,
		"Derived":        TestDerivedColumnsKeepFieldsThatDisagree,
		"Tenants":        TestTenantsTablesMayDiffer,
		"Create":         TestCreateMakesATableThatARestartAccepts,
	}
	for _, version := range []string{"24.8", "25.8", "26.3"} {
		t.Run(version, func(t *testing.T) {
			for name, test := range tests {
				t.Run(name, test)
			}
		})
	}
}

func TestCompatWhatOlderVersionsCannotDoIsRefused(t *testing.T) {
	db := startVersion(t, "24.8")
	db.Exec("SET allow_experimental_json_type = 1; CREATE TABLE logs (id UInt32, more JSON) ENGINE = MergeTree ORDER BY id" + deduplicating)
	contains(t, refused(t, db.sink("logs"), "id int, more json"), `column "more" is JSON`, "from ClickHouse 24.10")

	db = startVersion(t, "24.5")
	twoViews(db)
	contains(t, refused(t, db.sink("logs"), "id int"), "is filled by several views", "ClickHouse 24.5")
}

func TestCompatTheJSONTypeOnOlderVersions(t *testing.T) {
	for _, version := range []string{"25.8", "26.3"} {
		db := startVersion(t, version)
		db.table("logs", "more JSON", "")
		load(t, db.sink("logs"), "more json", []any{`{"a":"b"}`})
		db.want(t, "SELECT more.a FROM logs", "b")
	}
}

// The test finds out how many blocks the server really remembers, and holds check to that.
func TestCompatTheHalvedWindow(t *testing.T) {
	for version, remembered := range map[string]int{"25.8": 20, "26.3": 10, "": 20} {
		db := startVersion(t, version)
		db.Exec("CREATE TABLE logs (id UInt32) ENGINE = MergeTree ORDER BY id SETTINGS non_replicated_deduplication_window = 20")
		insert := func(token int) {
			db.Exec(fmt.Sprintf("INSERT INTO logs SETTINGS async_insert = 0, insert_deduplication_token = '%d' VALUES (%[1]d)", token))
		}
		for token := range remembered + 1 {
			insert(token)
		}
		insert(1)
		insert(0)
		db.want(t, "SELECT countIf(id = 1), countIf(id = 0) FROM logs", "1\t2")
		contains(t, check(t, &clickhouse.Sink{URL: db.sink("").URL, Table: "logs"}),
			fmt.Sprintf("its last %d inserted", remembered), fmt.Sprintf("at most %d inserts", (remembered-1)/2))
	}
}
