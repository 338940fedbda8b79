package clickhouse

import "testing"

func TestAViewsTargetIsFoundOnOlderServers(t *testing.T) {
	const own, none = "37d026d8-953d-4ff6-846c-15066bf35098", "00000000-0000-0000-0000-000000000000"
	for _, c := range []struct{ definition, uuid, want string }{
		{"CREATE MATERIALIZED VIEW db.v TO other.t (`n` UInt8) AS SELECT 1", own, "`other`.`t`"},
		{"CREATE MATERIALIZED VIEW db.`v TO x.y` TO `a.b`.`c\\` d` (`n` UInt8) AS SELECT 1", own, "`a.b`.`c\\` d`"},
		{"CREATE MATERIALIZED VIEW db.v (`n` UInt8) ENGINE = MergeTree AS SELECT ' TO a.b'", own, "`db`.`.inner_id." + own + "`"},
		{"CREATE MATERIALIZED VIEW db.v (`n` UInt8) ENGINE = MergeTree AS SELECT 1", none, "`db`.`.inner.v`"},
	} {
		view := table{Database: "db", Name: "v", UUID: c.uuid, Definition: c.definition}
		if got := view.targetName().quoted(); got != c.want {
			t.Errorf("%s: got %s", c.definition, got)
		}
	}
}

func TestUnconfirmedInsertsFillLessThanHalfOfEachWindow(t *testing.T) {
	target := &table{Name: "target", Engine: "SummingMergeTree", window: 100}
	for want, source := range map[int]*table{
		49:  {Engine: "MergeTree", window: 100},
		4:   {Engine: "MergeTree", window: 100, PartitionKey: "day"},
		499: {Engine: "SharedMergeTree", window: 10000, windowSeconds: 3600, PartitionKey: "day"},
		24:  {Engine: "Null", views: []*table{{target: target}, {target: target}}},
	} {
		if got, err := source.safeWindow(&host{version: 2607}, 1, 1); got != want || err != nil {
			t.Errorf("%+v: got %d, %v; want %d", source, got, err, want)
		}
	}
}
