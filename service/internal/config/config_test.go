package config

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/downspout-go/downspout/option"
)

type limits struct {
	Size     int           `option:"size,none" default:"10"`
	Bytes    option.Size   `option:"bytes"`
	Interval time.Duration `option:"interval,none" default:"1s"`
}

type column struct {
	Name string `option:"name,required"`
	From string `option:"from"`
}

type sink struct {
	URL     option.Secret `option:"url"`
	Table   string        `option:"table"`
	Format  []string      `option:"format"`
	Mode    string        `option:"mode" choices:"fast,safe"`
	Create  bool          `option:"create"`
	Batch   limits        `option:"batch"`
	Columns []column      `option:"columns"`
	TLS     *option.TLS   `option:"tls"`
}

func decodeSink(text string, sets ...string) (sink, error) {
	var s sink
	c, err := Parse("c.yaml", []byte(text), sets)
	if err != nil {
		return s, err
	}
	if err := c.Decode("out", []any{&s}); err != nil {
		return s, err
	}
	return s, c.UnusedVariables("out")
}

func TestValuesAreReadAsTyped(t *testing.T) {
	secret := filepath.Join(t.TempDir(), "secret")
	if err := os.WriteFile(secret, []byte("hunter2\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("TABLE", "logs")
	for _, c := range []struct {
		text string
		sets []string
		env  string
		want sink
	}{
		{text: "out: {table: 0123, url: 1e3}", want: sink{Table: "0123", URL: "1e3"}},
		{text: "\ufeff---\r\nOut:\r\n\r\n  Table: Logs\r\n  Mode: FAST\r\n  create: Yes\r\n", want: sink{Table: "Logs", Mode: "fast", Create: true}},
		{text: "\xff\xfeo\x00u\x00t\x00.\x00t\x00l\x00s\x00:\x00 \x00o\x00n\x00", want: sink{TLS: &option.TLS{}}},
		{text: "out: {batch: {size: None, bytes: 2 MiB, interval: 5m}}", want: sink{Batch: limits{option.None, 2 << 20, 5 * time.Minute}}},
		{text: "out: {format: json, columns: {name: Ts}, tls: {}}", want: sink{Format: []string{"json"}, Columns: []column{{Name: "Ts"}}, TLS: &option.TLS{}}},
		{text: "base: &b {table: a, mode: safe}\nout: {<<: *b, table: b}", want: sink{Table: "b", Mode: "safe"}},
		{text: "out: {table: '${TABLE}_${UNSET:-v1}$${TABLE}'}", want: sink{Table: "logs_v1${TABLE}"}},
		{text: "out: {format: ['$a ${b}c', '${TABLE}']}", want: sink{Format: []string{"$a ${b}c", "logs"}}},
		{text: "out: {url_file: " + secret + "}", want: sink{URL: "hunter2"}},
		{text: "out: {table: a}", env: "OUT_BATCH_SIZE=5", want: sink{Table: "a", Batch: limits{Size: 5}}},
		{text: "out: {batch: {size: 1}}", env: "OUT_BATCH_SIZE=5", sets: []string{"out.batch.size=7"}, want: sink{Batch: limits{Size: 7}}},
		{text: "out: {}", env: "OUT_TLS_CA=ca.pem", want: sink{TLS: &option.TLS{CA: "ca.pem"}}},
		{text: "out: {format: [a, b, c]}", env: "OUT_FORMAT=[x, y]", want: sink{Format: []string{"x", "y"}}},
		{text: "out: {format: [a, b]}", sets: []string{"out.format=[$time] $x"}, want: sink{Format: []string{"[$time] $x"}}},
		{text: "out: {columns: [{name: a}]}", sets: []string{"out.columns.0.from=b=c"}, want: sink{Columns: []column{{"a", "b=c"}}}},
		{text: "out: {batch: {size: 1}}", sets: []string{"out.batch={interval: 2s}"}, want: sink{Batch: limits{Interval: 2 * time.Second}}},
	} {
		t.Run(c.text, func(t *testing.T) {
			if name, value, found := strings.Cut(c.env, "="); found {
				t.Setenv("DOWNSPOUT_"+name, value)
			}
			if got, err := decodeSink(c.text, c.sets...); err != nil || !reflect.DeepEqual(got, c.want) {
				t.Errorf("got %+v, %v\nwant %+v", got, err, c.want)
			}
		})
	}
}

func TestMistakesNameThePlaceAndTheFix(t *testing.T) {
	for _, c := range []struct{ text, set, env, want string }{
		{text: "out:\n  tabel: x", want: `c.yaml:2: out.tabel: unknown key; did you mean "table"?`},
		{text: "out:\n  batch_size: 5", want: "c.yaml:2: out.batch_size: unknown key; write it as batch: {size: ...}"},
		{text: "out:\n  batch:\n    interval: 5", want: `c.yaml:3: out.batch.interval: "5" is not a duration; write it with a unit`},
		{text: "out:\n  batch: {bytes: 500}", want: `c.yaml:2: out.batch.bytes: "500" is not a size`},
		{text: "out:\n  batch: {size: 0}", want: "c.yaml:2: out.batch.size: must be above zero; write none"},
		{text: "out:\n  batch: {size: []}", want: "c.yaml:2: out.batch.size: takes a single value"},
		{text: "out:\n  batch: {bytes: 0B}", want: "c.yaml:2: out.batch.bytes: must be above zero"},
		{text: "out:\n  batch: 100", want: "c.yaml:2: out.batch: takes keys and values"},
		{text: "out:\n  table: [a]", want: "c.yaml:2: out.table: takes a single value"},
		{text: "out:\n  columns:\n  - name: a\n  - nme: b", want: `c.yaml:4: out.columns.1.nme: unknown key; did you mean "name"?`},
		{text: "out:\n  table: a\n  table: b", want: "c.yaml:3: out: mapping key \"table\" already defined at line 2"},
		{text: "out:\n  table: a\n  TABLE: b", want: "c.yaml:3: out.table: is already given on line 2"},
		{text: "out:\n  table: ${MISSING}", want: "c.yaml:2: out.table: the environment variable MISSING is not set"},
		{text: "out:\n\ttable: a", want: "c.yaml:2: not valid YAML (found character that cannot start any token); indent with spaces"},
		{text: "out: {}\n---\nout: {}", want: "c.yaml:2: a second YAML document starts here"},
		{text: "out: &a {format: [*a]}", want: "does an alias contain itself?"},
		{set: "out.batch.sise=1", want: `--set: out.batch.sise: unknown key; did you mean "size"?`},
		{env: "OUT_BATCH_SIZE=many", want: `DOWNSPOUT_OUT_BATCH_SIZE: out.batch.size: "many" is not a whole number`},
		{env: "OUT_SOMETHING_QUITE_UNLIKE_ANY_KEY=1", want: "DOWNSPOUT_OUT_SOMETHING_QUITE_UNLIKE_ANY_KEY: names no option; see"},
		{env: "OUT_BATCH_SISE=1", want: "DOWNSPOUT_OUT_BATCH_SISE: names no option; did you mean DOWNSPOUT_OUT_BATCH_SIZE?"},
	} {
		t.Run(c.want, func(t *testing.T) {
			if name, value, found := strings.Cut(c.env, "="); found {
				t.Setenv("DOWNSPOUT_"+name, value)
			}
			if _, err := decodeSink(c.text, strings.Fields(c.set)...); err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %v", err)
			}
		})
	}
}

func FuzzParse(f *testing.F) {
	f.Add("base: &b {table: a}\nout: {<<: *b, columns: [{name: x}], tls: true, batch.size: 5}")
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(text, fileSuffix) {
			return // It would read whatever file the fuzzer names.
		}
		if _, err := decodeSink(text); err != nil && !strings.HasPrefix(err.Error(), "c.yaml") {
			t.Errorf("%v does not name the file", err)
		}
	})
}

func TestAnOverrideInsideAnotherIsRefused(t *testing.T) {
	const whole, part = "out.batch={size: 5}", "out.batch.interval=2s"
	refused := func(sets ...string) {
		t.Helper()
		if s, err := decodeSink("", sets...); err == nil || !strings.Contains(err.Error(), "out.batch: is given whole") {
			t.Errorf("%q gave %+v and %v", sets, s.Batch, err)
		}
	}
	refused(whole, part)
	refused(part, whole)
	t.Setenv("DOWNSPOUT_OUT_BATCH_INTERVAL", "2s")
	refused(whole)
}

// Kubernetes sets such variables for a service named downspout-kafka.
func TestAVariableThatNamesNoOptionTurnsNothingOn(t *testing.T) {
	t.Setenv("DOWNSPOUT_OUT_TLS_PORT", "443")
	if s, _ := decodeSink("out: {}"); s.TLS != nil {
		t.Error("tls is on")
	}
}
