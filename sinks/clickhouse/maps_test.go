package clickhouse_test

import "testing"

func TestLowCardinalityInsideAMap(t *testing.T) { overBoth(t, lowCardinalityInsideAMap) }

func lowCardinalityInsideAMap(t *testing.T, db database) {
	made := db.sink("made")
	made.Create, made.Rest = true, "others"
	made.Omit = []string{"path"}
	load(t, made, "id int, path string", []any{1, "/a"})
	db.want(t, "SELECT toTypeName(others), others FROM made", "Map(LowCardinality(String), String)\t{'path':'/a'}")

	db.table("logs", "id UInt8, a Map(LowCardinality(String), LowCardinality(Nullable(String))), "+
		"b Array(Map(LowCardinality(FixedString(2)), Array(LowCardinality(String)))), c Map(LowCardinality(String), UInt8)", "")
	load(t, db.sink("logs"), "id int, a json, b json, c json",
		[]any{1, `{"x":"1","y":null,"z":""}`, `[{"de":["p","q","p"]},{"fr":[],"de":["r"]}]`, `{}`},
		[]any{2, `{"x":"1"}`, `[]`, nil})
	db.want(t, "SELECT * FROM logs ORDER BY id",
		"1\t{'x':'1','y':NULL,'z':''}\t[{'de':['p','q','p']},{'fr':[],'de':['r']}]\t{}\n2\t{'x':'1'}\t[]\t{}")
}
