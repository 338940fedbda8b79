package clickhouse_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/downspout-go/downspout/batching"
	"github.com/downspout-go/downspout/internal/clickhouse/sqltext"
)

// The texts are separated by |.
var columnTypes = []struct{ name, good, bad string }{
	{"UInt8", "0|255", "256|-1|1.5|oops"},
	{"UInt16", "65535", "65536"},
	{"UInt32", "4294967295", "5000000000"},
	{"UInt64", "9007199254740993|18446744073709551615", "18446744073709551616|-1"},
	{"UInt128", "0|340282366920938463463374607431768211455", "340282366920938463463374607431768211456|-1|1.5|0x10"},
	{"UInt256", "115792089237316195423570985008687907853269984665640564039457584007913129639935", "1e78|1e999999999"},
	{"Int8", "-128|127", "128|-129"},
	{"Int16", "-32768|32767", "32768"},
	{"Int32", "-2147483648|2147483647", "-2147483649"},
	{"Int64", "-9223372036854775808|9223372036854775807", "9223372036854775808"},
	{"Int128", "-1|-170141183460469231731687303715884105728", "170141183460469231731687303715884105728"},
	{"Int256", "-5|12345678901234567890123456789012345678901234567890", "6e76|1/1"},
	{"Float32", "0.085|-1.5|3e38", "4e38|fast"},
	{"Float64", "0.1|-1e300|123456.789", "1e400"},
	{"BFloat16", "1.5|0.085|-300", "4e38"},
	{"Decimal(9, 3)", "0.125|-0.5|999999.999|12|1.23456|-1.23456|1e2|.5", "1000000|-1000000|1.2.3|.|e5"},
	{"Decimal(18, 6)", "123456789012.123456", "1234567890123"},
	{"Decimal(38, 10)", "1.5|-1234567890123456789012345678.0123456789", "1e28"},
	{"Decimal(76, 30)", "7|-1.000000000000000000000000000001", "1e46"},
	{"Bool", "true|false|1|0", "2|maybe"},
	{"String", "|-|café|" + strings.Repeat("a", 128) + "|" + strings.Repeat("b", 16384), ""},
	{"FixedString(3)", "|ab|abc", "abcd"},
	{"UUID", "61f0c404-5cb3-11e7-907b-a6006ad3dba0|61F0C4045CB311E7907BA6006AD3DBA0", "61f0c404"},
	{"IPv4", "192.0.2.1|0.0.0.0", "2001:db8::1|::|192.0.2.256"},
	{"IPv6", "2001:db8::1|192.0.2.1|::", "example.test"},
	{"Date", "1970-01-01|2026-03-10|2149-06-06", "1969-12-31|2149-06-07|2026-02-30|-"},
	{"Date32", "1900-01-01|1960-05-05|2200-01-01", "1899-12-31"},
	{"DateTime('UTC')", "2026-03-10 08:00:00|2106-02-07 06:28:15|2026-03-10T08:00:00+02:00", "1960-01-01 00:00:00|1969-12-31 23:59:59.5|2106-02-07 06:28:16|"},
	{"DateTime('Asia/Tokyo')", "2026-03-10T08:00:00Z", ""},
	{"DateTime64(3, 'UTC')", "2026-03-10 08:00:00.123|2026-03-10 08:00:00.1239|1960-01-01 00:00:00.5", "1899-01-01 00:00:00"},
	{"DateTime64(9, 'UTC')", "2026-03-10 08:00:00.123456789", "2300-01-01 00:00:00"},
	{`Enum8('GET' = 1, 'it\'s, (odd) = 3' = -2, '-' = 3)`, "GET|it's, (odd) = 3|-", "PUT|get|7"},
	{"Enum16('a' = -300, 'b' = 300)", "a|b", "c"},
	{"Nullable(UInt8)", "7", "300"},
	{"Nullable(String)", "|x", ""},
	{"LowCardinality(String)", "GET||POST|GET", ""},
	{"LowCardinality(Nullable(String))", "GET|", ""},
	{"LowCardinality(FixedString(2))", "DE", "DEU"},
	{"SimpleAggregateFunction(sum, UInt64)", "5", "-5"},
	{"Array(UInt16)", "[]|[502,200]|[null,200]", "[1,70000]"},
	{"Array(Nullable(Float32))", "[null,0.5]|[]", `["x"]`},
	{"Array(LowCardinality(String))", `["a","b","a"]`, ""},
	{"Array(DateTime('UTC'))", `["2026-03-10 08:00:00"]`, "[null]"},
	{"Array(Array(Int8))", "[[1,2],[],[3]]|[]", "[[1],[200]]"},
	{"Array(Map(String, UInt8))", `[{"a":1},{}]`, `[{"a":256}]|[1]`},
	{"Map(String, String)", `{}|{"a":"x\"\u00e9","n":1.50,"o":{"p":[1]},"z":null}| { "b" : true } `, "[1]|7|oops"},
	{"Map(LowCardinality(String), Array(Nullable(UInt8)))", `{"a":[1,null],"b":[]}`, `{"a":[256]}`},
	{"Map(UInt8, Decimal(9, 2))", `{"1":1.25}`, `{"x":1}|{"256":1}`},
	{"Tuple(UInt8, String)", `[1,"a"]`, `[1]|[1,"a",2]|[256,"a"]|{"a":1}`},
	{"Tuple(code UInt16, `the place` Tuple(city LowCardinality(String), ip IPv4))", `{"the place":{"ip":"192.0.2.1","city":"Oslo"},"code":7}|{"code":1}`, `{"code":-1}|3`},
	{"JSON", `{"a":{"b":[1,2]},"c":"x"}|{}`, "[1]|oops"},
	{"JSON(status UInt16, SKIP secret)", `{"status":200,"secret":1,"x":1.5}`, `{"status":"oops"}`},
	{"Array(JSON)", `[{"a":1},{"b":"x"}]`, "[1]"},
}

func TestEveryTypeReadsBackAsTheServerParsesIt(t *testing.T) {
	overBoth(t, func(t *testing.T, db database) {
		// One wide table, in which each row tries one text in one column. The others hold their first good text.
		var columns, fieldList []string
		var firsts []any
		for i, c := range columnTypes {
			columns, fieldList = append(columns, fmt.Sprintf("c%d %s", i, c.name)), append(fieldList, fmt.Sprintf("c%d string", i))
			firsts = append(firsts, strings.Split(c.good, "|")[0])
		}
		var rows [][]any
		var comparisons []string
		bad := map[string]bool{}
		for i, c := range columnTypes {
			add := func(text string) int {
				row := append([]any{len(rows), fmt.Sprintf("%s into c%d", text, i)}, firsts...)
				row[2+i], rows = text, append(rows, row)
				return len(rows) - 1
			}
			for text := range strings.SplitSeq(c.good, "|") {
				value, _ := json.Marshal(text)
				if strings.ContainsAny(c.name[:1], "AMTJ") || c.name == "Bool" {
					value = []byte(text)
				}
				comparisons = append(comparisons, fmt.Sprintf("SELECT (SELECT toString(tuple(c%d)) FROM wide WHERE id = %d), toString(tuple(v)) FROM format(JSONEachRow, %s, %s)",
					i, add(text), sqltext.String("v "+c.name), sqltext.String(`{"v":`+string(value)+`}`)))
			}
			for text := range strings.SplitSeq(c.bad, "|") {
				if c.bad != "" {
					add(text)
					bad[fmt.Sprintf("%s into c%d", text, i)] = true
				}
			}
		}
		db.table("wide", "id UInt32, "+strings.Join(columns, ", "), "")
		run := load(t, db.sink("wide"), "id int, _raw string, "+strings.Join(fieldList, ", "), rows...)

		db.want(t, "SELECT count() FROM wide", fmt.Sprint(len(comparisons)))
		for _, comparison := range comparisons {
			if ours, theirs, _ := strings.Cut(db.Query(comparison), "\t"); ours != theirs {
				t.Errorf("stored %.200s, but the server reads %.200s\n%.300s", ours, theirs, comparison)
			}
		}
		// The row that only the server refuses is no longer linked to its message.
		contains(t, letters(t, run, len(bad)), "JSON column")
		for _, letter := range run.DeadLetters() {
			if _, column, checked := strings.Cut(letter.Raw, " into "); checked && (!bad[letter.Raw] || !strings.Contains(letter.Reason, `column "`+column+`"`)) {
				t.Errorf("%s: %s", letter.Raw, letter.Reason)
			}
		}
	})
}

func TestLargeBatchesAreOneBlockUnderEveryCompression(t *testing.T) {
	overBoth(t, func(t *testing.T, db database) {
		const n = 70000 // more than the server's usual block, and than a dictionary with 16-bit keys
		rows := numbered(n, func(i int) any { return fmt.Sprint("k", i) }, func(i int) any { return strings.Repeat("\xff", i%150) },
			func(i int) any { return i % 1000 })
		for _, compression := range []string{"none", "lz4", "zstd"} {
			db.table(compression, "id UInt32, key LowCardinality(String), text String, few LowCardinality(String)", "")
			sink := db.sink(compression)
			sink.Compression, sink.Batch = compression, batching.Limits{Interval: -1}
			load(t, sink, "id int, key string, text string, few int", rows...)
			db.want(t, `SELECT uniqExact(id), countIf(key = concat('k', id) AND few = toString(id % 1000) AND text = repeat('\xff', id % 150)), uniq(_part) FROM `+compression, "70000\t70000\t1")
		}
	})
}

func TestNullsTakeTheColumnsDefault(t *testing.T) {
	overBoth(t, func(t *testing.T, db database) {
		db.table("logs", `id UInt8, time DateTime('UTC') DEFAULT now(), day Date DEFAULT toDate(time), status UInt16 DEFAULT next * 100,
			method LowCardinality(String) DEFAULT 'none', tags Array(String) DEFAULT ['x'], cost Decimal(9, 1) DEFAULT 1.5, never UInt8 DEFAULT 9,
			bytes UInt64, ip IPv4, kind Enum8('a' = 1, 'b' = 2), maybe Nullable(UInt8) DEFAULT 5, next UInt8 MATERIALIZED id + 1`, "")
		run := load(t, db.sink("logs"),
			"id int, time time, day time, status int, method string, tags []string, cost string, never int, bytes int, ip ip, kind string, maybe int",
			[]any{1, "2026-03-10 08:00:00", nil, nil, nil, nil, "-", nil, nil, nil, nil, nil},
			[]any{2, "2026-03-11 08:00:00", "2020-01-01", 404, "", []string{}, "0", nil, 7, "192.0.2.1", "b", 0},
			[]any{3, nil, nil, 200, "GET", nil, nil, nil, nil, nil, nil, nil})
		db.want(t, "SELECT * EXCEPT time FROM logs ORDER BY id",
			"1\t2026-03-10\t200\tnone\t['x']\t1.5\t9\t0\t0.0.0.0\ta\t\\N\n2\t2020-01-01\t404\t\t[]\t0\t9\t7\t192.0.2.1\tb\t0")
		contains(t, letters(t, run, 1), `column "time"`, "missing")

		db.table("keyed", "ts DateTime DEFAULT now(), arrived DateTime DEFAULT now()", "PARTITION BY toDate(ts)")
		run = load(t, db.sink("keyed"), "ts time, arrived time", []any{nil, nil}, []any{"2026-03-10 08:00:00", nil})
		db.want(t, "SELECT arrived > 0 FROM keyed", "1")
		contains(t, letters(t, run, 1), `column "ts"`, "missing")
	})
}
