package expression

import (
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/expr-lang/expr"

	"github.com/downspout-go/downspout/tuple"
)

const testKey = "0123456789abcdef"

// A row is one tuple's columns.
type row struct {
	*tuple.Schema
	columns []*tuple.Column
}

func (r row) Field(column int) tuple.Field { return r.Fields()[column] }

func logLine(t testing.TB) row {
	var r row
	var fields []tuple.Field
	for _, f := range []struct {
		name  string
		typ   tuple.Type
		value any
	}{
		{"status", tuple.Int, 503}, {"bytes", tuple.Uint, 2000}, {"request_time", tuple.Float, 1.001},
		{"id", tuple.Uint, uint64(math.MaxUint64)}, {"time", tuple.Time, "2026-03-10T08:00:00Z"}, {"cached", tuple.Bool, true},
		{"method", tuple.String, "GET"}, {"path", tuple.String, "/users/42"}, {"uri", tuple.String, "/a?q=caf%C3%A9+noir&page=2&e&bad=100%"},
		{"remote_addr", tuple.IP, "10.0.0.5"}, {"peer", tuple.String, "203.0.113.77"}, {"v6", tuple.IP, "2001:db8:1:2::9"},
		{"xff", tuple.String, "6.6.6.6, 203.0.113.9:443, 192.168.1.1"},
		{"upstream_status", tuple.ListOf(tuple.Int), []any{502, nil, 200}},
		{"upstream_response_time", tuple.ListOf(tuple.Float), []any{0.25, 0.5}},
		{"nine", tuple.String, "9"}, {"ten", tuple.String, "10"}, {"long", tuple.String, "9007199254740993"},
		{"word", tuple.String, "héllo"}, {"empty", tuple.String, ""}, {"flag", tuple.String, "true"}, {"user-id", tuple.String, "u1"},
		{"body", tuple.JSON, `{"user":{"id":7,"a.b":"x"},"tags":["p","q"]}`}, {"tags", tuple.String, `["a","b"]`},
		{"referer", tuple.String, nil}, {"none", tuple.Int, nil}, {"nowhere", tuple.IP, nil}, {"unknown", tuple.Bool, nil},
	} {
		field := tuple.Field{Name: f.name, Type: f.typ, Additive: f.name == "upstream_response_time"}
		fields, r.columns = append(fields, field), append(r.columns, tuple.NewColumn(field))
		if err := new(tuple.Converter).Append(r.columns[len(r.columns)-1], f.value); err != nil {
			t.Fatal(err)
		}
	}
	r.Schema = tuple.MustSchema(fields...)
	return r
}

// outcome is a value as JSON, or says at which stage there was an error.
func outcome(t testing.TB, r row, source string) string {
	p, err := Compile(source, tuple.Any, r, testKey)
	if err != nil {
		return "refused: " + err.Error()
	}
	dst := tuple.NewColumn(p.Field("result"))
	for range 2 { // The second row reuses the machine's buffers.
		err = p.Append(dst, r.columns, 0)
	}
	first, second := string(dst.AppendJSON(nil, 0)), string(dst.AppendJSON(nil, 1))
	if first != second && !strings.Contains(source, "now") {
		t.Errorf("%s gives %s and then %s", source, first, second)
	}
	if err != nil {
		return "failed: " + err.Error()
	}
	return second
}

// Each line is an expression, an arrow, and its value or a part of its error.
var examples = map[string]string{
	"numbers": `
		status >= 500 && bytes < 2001 → true
		status in 500..599 → true
		status not in [200, 304] → true
		bytes - 2001 → -1
		status / 2 → 251.5
		int(status / 100) → 5
		request_time * 1000 → 1001
		int(request_time * 1000) → 1001
		int(-2.7) → -2
		round(request_time, 2) → 1
		round(-0.2) → 0
		ceil(request_time) + floor(request_time) → 3
		abs(-status) + 2 ** 3 → 511
		min(status, bytes) + max(nine, ten) → 513
		bytes / 0 → null
		status % 0 → null
		id % 10 → 5
		id > status && id > -1 && -1 < id && id != -1 → true
		id + 1 → failed: out of range for int
		status * 9223372036854775807 → failed: out of range for int
		10.0 ** (status * 9) → failed: not a finite number
		int(request_time * 1e30) → failed: out of range
		cached ? bytes : -1 → 2000
		cached ? path % path : 0 → refused: is string, but is used as float
		cached ? id : 0 → 18446744073709551615
		let s = status; let t = s + 1; s + t → 1007
		if status > 500 { "bad" } else { "good" } → "bad"`,
	"nulls": `
		none > 1 || none <= 1 || none == 0 → false
		none != 0 && none == nil && none == null && referer != "x" → true
		referer contains "" || referer matches "" → false
		referer not startsWith "https" → true
		none in [1, 2] → false
		none in [1, nil] → true
		not unknown → true
		unknown ? 1 : 2 → 2
		none + 1 → null
		lower(referer) → null
		path + referer → null
		mask_ip(nowhere) → null
		hash(referer) → null
		in_network(nowhere, "0.0.0.0/0") → false
		referer ?? "direct" → "direct"
		none ?? 0.5 → 0.5
		none ?? "none" → "none"
		empty == nil → false
		empty + 1 → null
		cached ? nil : path → null
		referer == "-" → refused: compare referer with nil
		nil → refused: set type`,
	"text as other types": `
		nine < 10 && ten > 9.5 && nine == 9.0 → true
		nine + 1 → 10
		nine * ten → 90
		long == 9007199254740993 && long != 9007199254740992 → true
		int(long) → 9007199254740993
		long % 10 → 3
		nine + ten → refused: write float(nine) to use them as numbers
		nine < ten → refused: text that may hold numbers
		float(nine) < ten → true
		string(nine) + ten → "910"
		method + " " + status → "GET 503"
		word > 1 → failed: word: "héllo" is not a number
		word == 1 || word in [1, 2] → false
		int(word) == 1 → failed: not a number
		try(word > 1) ?? false → false
		try(int(word)) → null
		flag && flag == true → true
		status == "503" && status startsWith "5" → true
		remote_addr == "10.0.0.5" && v6 == "2001:DB8:1:2:0::9" → true
		time >= "2026-03-10" → true`,
	"text": `
		word[1:3] + upper(word[-1:]) → "élO"
		word[9:2] → ""
		len(word) → 5
		path | trimPrefix("/") | split("/") | first() → "users"
		split(path, "/")[2] * 2 → 84
		split(path, "/")[9] → null
		trim(" a ") + "-" + trim("xbx", "x") + trimSuffix(replace(path, "/", "."), "2") → "a-b.users.4"
		path matches "^/users/[0-9]+$" → true
		regex_extract(path, "/([0-9]+)") → "42"
		regex_extract(path, "[a-z]+") → "users"
		regex_extract(path, "(x)?users") → null
		regex_replace(path, "([0-9])[0-9]", "$1") → "/users/4"
		regex_extract(path, "/(?P<kind>[a-z]+)/([0-9]+)", 2) + "-" + regex_extract(path, "/(?P<kind>[a-z]+)", "kind") → "42-users"
		regex_extract(path, "(a)", 2) → refused: has no group 2
		regex_groups(path, "/([a-z]+)(x)?/([0-9]+)") → ["users",null,"42"]
		regex_groups(path, "(x)") → null
		regex_extract_all(xff, "([0-9]+)[.:][0-9]+(?:,|$)") → ["6","9","1"]
		regex_extract_all(path, "x") → []
		split("a=b=c", "=", 2) → ["a","b=c"]
		[indexOf(word, "l"), lastIndexOf(word, "l"), indexOf(word, "x"), indexOf(word, "h")] → [2,3,-1,0]
		sprintf("%s %03d %.1f%% %v %q", word, nine, request_time, cached, "%d") → "héllo 009 1.0% true \"%d\""
		sprintf("%d", request_time) → failed: request_time
		sprintf("%d %d", 1) → refused: 2 verbs, for 1 values
		sprintf("%9999d", 1) → refused: the verbs of sprintf are
		sprintf(word, 1) → refused: must be a constant
		sha256("abc") → "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
		md5("abc") → "900150983cd24fb0d6963f7d28e17f72"
		toBase64(word) + fromBase64("aMOpbGxv") + fromBase64("Pz8_") + fromBase64("YQ==") + fromBase64("YQ") → "aMOpbGxvhéllo???aa"
		fromBase64(word) → failed: word is not base64
		$env["user-id"] → "u1"`,
	"times": `
		time + duration("1h30m") → "2026-03-10T09:30:00Z"
		time - request_time → "2026-03-10T07:59:58.999Z"
		time - date("2026-03-10") → 28800
		int(time) → 1773129600
		now() > date("2020-01-01") → true
		time.Format("2006-01-02 15:04 Mon") → "2026-03-10 08:00 Tue"
		time.In(timezone("Pacific/Honolulu")).Format("02/01 15:04 -0700") → "09/03 22:00 -1000"
		let t = time.In("Asia/Kolkata") + 61; [t.Year(), t.Month(), t.Day(), t.Hour(), t.Minute(), t.Second(), t.Weekday(), t.YearDay()] → [2026,3,10,13,31,1,2,69]
		time.UnixMilli() - time.Unix() * 1000 → 0
		time.In("America/New_York").AddDate(0, 0, -3) → "2026-03-07T09:00:00Z"
		time.AddDate(0, 1, 0) - duration("1d12h") → "2026-04-08T20:00:00Z"
		time.AddDate(300, 0, 0) → failed: out of range
		(cached ? time.In("Asia/Tokyo") : nil).Hour() → 17
		cached ? time.In("Asia/Tokyo") : time → refused: in different zones
		time.In("Tokyo") → refused: there is no zone "Tokyo"
		time.Format("%Y-%m-%d") → refused: a layout is how you would write
		time.Format("YYYY-MM-DD") → refused: a layout is how you would write
		date("10.03.2026 09:00", "02.01.2006 15:04", "Europe/Berlin") → "2026-03-10T08:00:00Z"
		date("10.03.2026 GMT", "02.01.2006 MST", "Europe/Berlin") → "2026-03-10T00:00:00Z"
		date("10.03.2026 PST", "02.01.2006 MST") → refused: the zone "PST" is not known
		date(word, "02.01.2006") → failed: is not a time like "02.01.2006"
		date(empty, "02.01.2006") → null
		time + 1e10 → failed: out of range`,
	"lists and JSON": `
		upstream_status == 200 && upstream_response_time == 0.75 → true
		upstream_response_time ?? 0 → 0.75
		502 in upstream_status → true
		last(upstream_status) + len(upstream_status) → 203
		any(upstream_status, # >= 500) && !all(upstream_status, # > 0) && none(upstream_status, # == 404) → true
		count(upstream_status, # == nil) → 1
		filter(upstream_status, # != nil)[1:] → [200]
		map(upstream_status, string(#)) → ["502",null,"200"]
		join(map(tags, upper(#)), "+") → "A+B"
		"b" in tags && tags[0] == "a" → true
		[status, request_time] → [503,1.001]
		body.user.id + 1 → 8
		body.user["a.b"] + "/" + body.tags[-1] → "x/q"
		[len(tags), len(body), len(body.tags), len(string(tags)), len(nine), len(fromJSON(tags))] → [2,2,2,9,1,2]
		tags[1:] → "[\"b\"]"
		join(tags[:-1], "") + len(body.tags[2:]) + nine[0:] → "a09"
		"id" in body.user && "user" in body && "7" not in body.user && "x" not in body.missing → true
		tags == ["a", "b"] → refused: two lists cannot be compared
		keys(body.user) → ["id","a.b"]
		values(body.user) → ["7","x"]
		keys(tags) → null
		{status: status, "a b": [1, 2], tags: fromJSON(tags), text: tags, o: {n: nil, w: word + "!"}} → {"status":503,"a b":[1,2],"tags":["a","b"],"text":"[\"a\",\"b\"]","o":{"n":null,"w":"héllo!"}}
		{a: 1, a: 2} → refused: is there twice
		{a: {b: status}}.a.b + 1 → 504
		toJSON({a: [], t: time}) → "{\"a\":[],\"t\":\"2026-03-10T08:00:00Z\"}"
		fromJSON(word) → failed: is not JSON
		sum(upstream_status) + sum(upstream_response_time) + sum(split("1,2", ",")) → 705.75
		sum(upstream_status, # >= 500) + sum(upstream_status, # * 2) → 1405
		sum([9223372036854775807, status]) → failed: out of range
		sum(tags) → failed: not a number
		sort(upstream_status) → [200,502,null]
		sort(tags, "desc") → ["b","a"]
		sort([ten, nine]) → ["9","10"]
		uniq(split("b,a,b", ",")) → ["b","a"]
		body?.missing.deeper → null`,
	"URLs": `
		query_param(uri, "q") → "café noir"
		query_param(uri, "page") + 1 → 3
		[query_param(uri, "e"), query_param(uri, "bad"), query_param(uri, "age")] → ["","100%",null]
		query_param("next=/a?b=1&c=2#c=3", "next") → "/a?b=1"
		query_param("https://x.test/p=1?p=2#f", "p") → "2"
		query_param("/p=1", "/p") → null
		query_params("/?t=a&x=1&t=b+c", "t") → ["a","b c"]
		query_params(uri, "t") → []
		[cookie('a=1; sid="x y";b={"c":1}', "sid"), cookie('a=1;b={"c":1}', "b"), cookie("a=1", "c")] → ["x y","{\"c\":1}",null]
		parse_url("HTTPS://u:p@Example.test:8443/a%zz?b=1#c") → {"scheme":"https","host":"example.test","port":"8443","path":"/a%zz","query":"b=1","fragment":"c"}
		parse_url(path).path → "/users/42"
		[url_host("http://[2001:db8::1]:80/"), url_host("android-app://com.app"), url_host("/r?to=http://x.test/"), url_host("")] → ["2001:db8::1","com.app",null,null]
		url_decode("/a%20b+c%2fd%zz%4") → "/a b+c/d%zz%4"
		path_template(path) → "/users/:id"
		path_template("/v2/550e8400-e29b-41d4-a716-446655440000/face/2026-03-10/7/?x=1") → "/v2/:id/face/2026-03-10/:id/"
		path_template("/u/ann/repos/", ["/u/:name", "/u/:name/repos"]) → "/u/:name/repos"
		path_template("/u/", "/u/:name") → "/u/"
		path_template("/static/a/b.css", "/static/*") → "/static/*"
		path_template(path, "users/:id") → refused: must start with /`,
	"addresses": `
		client_ip(xff, remote_addr, "private") → "203.0.113.9"
		client_ip(split(xff, ","), remote_addr, ["private", "203.0.113.9"]) → "6.6.6.6"
		client_ip(xff, v6, "private") → "2001:db8:1:2::9"
		client_ip(referer, remote_addr, "private") → "10.0.0.5"
		client_ip("6.6.6.6, unknown", remote_addr, "private") → "10.0.0.5"
		client_ip("[2001:db8::1]:80", remote_addr, "10.0.0.0/8") → "2001:db8::1"
		client_ip('["1.1.1.1","2.2.2.2"]', remote_addr, "private") → "2.2.2.2"
		in_network(remote_addr, ["10.0.0.0/8"]) && !in_network(v6, "private") → true
		[mask_ip(remote_addr), mask_ip(v6), mask_ip(remote_addr, 8), mask_ip(v6, 8, 32)] → ["10.0.0.0","2001:db8:1::","10.0.0.0","2001:db8::"]
		mask_ip("::ffff:1.2.3.4", 16) → "1.2.0.0"
		in_network(split(xff, ", ")[1], "203.0.113.0/24") && in_network("[::1]:80", "private") && !in_network("8.8.8.8:53", "private") → true
		mask_ip(split(xff, ", ")[1]) → "203.0.113.0"
		client_ip(peer, "10.0.0.1:80", "private") → "203.0.113.77"
		in_network(word, "0.0.0.0/0") → false
		mask_ip(word) → failed: not an IP address
		mask_ip(remote_addr, 33) → refused: 32 bits
		in_network(remote_addr, "10.0.0/8") → refused: is not a network
		hash(remote_addr) → "057685d31af9dfa090c1afb0396ac8e5"
		hash(remote_addr) == hash("10.0.0.5") → true`,
	"mistakes": "\n" +
		"status > 1 && staus < 2 → refused: at character 15 of `status > 1 && staus < 2`: there is no field \"staus\"; did you mean \"status\"?" + `
		queryParam(uri, "a") → refused: did you mean "query_param"?
		query_param(uri) → refused: write it as query_param(uri, name)
		status = 200 → refused: unexpected token
		status == "ok" → refused: "ok" is not a number
		method > 1 → refused: is string, but is used as float
		not path startsWith "/" → refused: is used as bool
		"bot" in path → refused: is used as []string
		status && cached → refused: is int, but is used as bool
		cached ? 1 : time → refused: is int, but
		int(remote_addr) → refused: can never be int
		path matches "(" → refused: missing closing )
		path matches word → refused: must be a constant
		1..3 → refused: can only follow in
		time.hour() → refused: did you mean "Hour"?
		status.Hour() → refused: is used as time`,
}

func TestExamples(t *testing.T) {
	r := logLine(t)
	for name, lines := range examples {
		t.Run(name, func(t *testing.T) {
			for line := range strings.Lines(strings.TrimSpace(lines)) {
				source, want, _ := strings.Cut(strings.TrimSpace(line), " → ")
				got := outcome(t, r, source)
				stage, words, isError := strings.Cut(want, ": ")
				if got != want && (!isError || !strings.HasPrefix(got, stage) || !strings.Contains(got, words)) {
					t.Errorf("%s\ngot  %s\nwant %s", source, got, want)
				}
			}
		})
	}
}

func TestReads(t *testing.T) {
	got := Reads(`let a = a + b; let c = 1; hash(a) + c + $env["d e"] + f.g + null + any(h, # > i)`)
	if want := []string{"a", "b", "d e", "f", "h", "i"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

// generate returns an expression of the given type that has no null in it.
func generate(random *rand.Rand, typ byte, depth int) string {
	forms := map[byte][]string{
		'I': {"status", "7", "0", "-3", "(I + I)", "(I - I)", "(I * 3)", "(I % 7)", "(B ? I : I)", "len(S)", "abs(I)", "min(I, I)", "int(F)"},
		'F': {"0.5", "2.25", "-1.5", "8.0", "(F + I)", "(F * F)", "(I / 4)", "floor(F)", "round(F)", "max(F, F)"},
		'S': {"path", "method", `"Ab"`, `""`, "(string(S) + S)", "lower(S)", "(S)[1:3]", "(B ? S : S)", "string(I)", `trimPrefix(S, "/")`},
		'B': {"true", "false", "cached", "cached", "(I < F)", "(I >= I)", "(S == S)", "(I != I)", "(B && B)", "(B or B)", "(not B)", "(S contains S)",
			"(I in [I, I])", "(I in 0..7)", "(string(S) <= S)", "any([I, I], # > I)"},
	}[typ]
	if depth == 0 {
		return forms[random.IntN(4)]
	}
	var source []byte
	for _, b := range []byte(forms[random.IntN(len(forms))]) {
		if strings.IndexByte("IFSB", b) >= 0 {
			source = append(source, generate(random, b, depth-1)...)
		} else {
			source = append(source, b)
		}
	}
	return string(source)
}

func TestMeansWhatExprDoes(t *testing.T) {
	r, random := logLine(t), rand.New(rand.NewPCG(1, 2))
	env := map[string]any{"status": 503, "path": "/users/42", "method": "GET", "cached": true}
	for i := range 3000 {
		source := generate(random, "IFSB"[i%4], 3)
		result, err := expr.Eval(source, env)
		if err != nil {
			t.Fatal(source, err)
		}
		want := tuple.NewColumn(tuple.Field{Type: []tuple.Type{tuple.Int, tuple.Float, tuple.String, tuple.Bool}[i%4]})
		if err := new(tuple.Converter).Append(want, result); err != nil {
			t.Fatal(source, err)
		}
		// Only the sign of a zero may differ.
		if got, want := outcome(t, r, source), string(want.AppendJSON(nil, 0)); got != want && strings.Trim(got+want, "-0") != "" {
			t.Fatalf("%s\ngot  %s\nwant %s", source, got, want)
		}
	}
}

func TestIntegersNeverWrap(t *testing.T) {
	edges := []int64{0, 1, -1, 2, -2, 1 << 31, 1 << 32, -1 << 32, 3037000500, math.MaxInt64, math.MinInt64}
	exact := map[string]func(z, x, y *big.Int) *big.Int{"+": (*big.Int).Add, "-": (*big.Int).Sub, "*": (*big.Int).Mul}
	for operator, apply := range integerOperators {
		for _, a := range edges {
			for _, b := range edges {
				want := exact[operator](new(big.Int), big.NewInt(a), big.NewInt(b))
				if got, fits := apply(a, b); fits != want.IsInt64() || fits && got != want.Int64() {
					t.Errorf("%d %s %d gives %d, %t", a, operator, b, got, fits)
				}
			}
		}
	}
}

func TestHashNeedsALongKey(t *testing.T) {
	_, err := Compile("hash(path)", tuple.Any, logLine(t), "hunter2")
	if text := fmt.Sprint(err); !strings.Contains(text, "at least 16") || strings.Contains(text, "hunter2") {
		t.Error(err)
	}
}

func FuzzNeverPanics(f *testing.F) {
	for _, lines := range examples {
		for line := range strings.Lines(lines) {
			source, _, _ := strings.Cut(line, "→")
			f.Add(source)
		}
	}
	r := logLine(f)
	f.Fuzz(func(t *testing.T, source string) {
		Reads(source)
		outcome(t, r, source)
	})
}

func BenchmarkExpressions(b *testing.B) {
	r := logLine(b)
	for _, source := range []string{
		`status >= 200 && method in ["POST", "PUT", "GET"] && uri not startsWith "/healthz"`, "request_time * 1000", `status >= 500 ? "error" : "ok"`,
		"ten > 5", "ten == 5", "word == 5", "path_template(path)", `query_param(uri, "page")`, `mask_ip(client_ip(xff, remote_addr, "private"))`, "hash(remote_addr)",
		`in_network(peer, "private")`, `in_network(remote_addr, "private")`, "mask_ip(peer)", "mask_ip(remote_addr)",
	} {
		b.Run(source, func(b *testing.B) {
			p, err := Compile(source, tuple.Any, r, testKey)
			if err != nil {
				b.Fatal(err)
			}
			dst := tuple.NewColumn(p.Field("result"))
			for i := 0; b.Loop(); i++ {
				if i%tuple.FrameRows == 0 {
					dst.Truncate(0)
				}
				if err := p.Append(dst, r.columns, 0); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
