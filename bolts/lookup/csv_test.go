package lookup_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/downspout-go/downspout/bolts/internal/bolttest"
	"github.com/downspout-go/downspout/bolts/lookup"
	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/internal/dev/servertest"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topologytest"
	"github.com/downspout-go/downspout/tuple"
)

// Every source in these tests holds the same users.
var (
	requests = []string{`{"user_id":"u1"}`, `{"user_id":"u2"}`, `{"user_id":"u3"}`, `{}`, `{"user_id":"u1"}`}
	enriched = []string{
		`{"user_id":"u1","plan":"prö, yearly","seats":5}`, `{"user_id":"u2","plan":"free","seats":null}`,
		`{"user_id":"u3","plan":null,"seats":null}`, `{"user_id":null,"plan":null,"seats":null}`,
		`{"user_id":"u1","plan":"prö, yearly","seats":5}`,
	}
)

func users(bolt lookup.Bolt) *lookup.Bolt {
	bolt.By, bolt.Fields = []string{"user_id"}, []lookup.Field{{Name: "plan"}, {Name: "seats", Type: tuple.Int}}
	return &bolt
}

func pipeline(bolt *lookup.Bolt) bolttest.Pipeline {
	return bolttest.JSON(bolt, "user_id plan seats", requests...)
}

func failure(t *testing.T, bolt *lookup.Bolt) error {
	return topologytest.Start(t, pipeline(bolt).Topology, engine.Options{}).Wait()
}

// A live pipeline runs until the test ends.
type live struct {
	*topologytest.Running
	feeder *topologytest.Feeder
	sink   *topologytest.Collector
	t      *testing.T
}

func start(t *testing.T, bolt *lookup.Bolt) live {
	feeder := topologytest.NewFeeder(tuple.Field{Name: tuple.RawField, Type: tuple.String})
	p := bolttest.New(feeder, "json", bolt, "plan")
	return live{topologytest.Start(t, p.Topology, engine.Options{}), feeder, p.Sink, t}
}

func (l live) await(what string, holds func() bool) {
	l.t.Helper()
	servertest.Eventually(l.t, func() error {
		if !holds() {
			return fmt.Errorf("still waiting for %s", what)
		}
		return nil
	})
}

func (l live) awaitLog(words string) {
	l.t.Helper()
	l.await(words, func() bool { return strings.Contains(l.Logs(), words) })
}

// plan sends one request through, and returns the plan that it got.
func (l live) plan(user string) string {
	had := l.sink.Len()
	l.feeder.Feed(`{"user_id":"` + user + `"}`)
	l.await("a row", func() bool { return l.sink.Len() > had })
	return l.sink.Strings("plan")[had]
}

func (l live) expectPlan(user, want string) {
	l.t.Helper()
	if got := l.plan(user); got != want {
		l.t.Errorf("%s has plan %q, want %q", user, got, want)
	}
}

func replace(t *testing.T, path, text string) {
	if err := os.WriteFile(path+".new", []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := os.Rename(path+".new", path); err != nil {
		t.Fatal(err)
	}
}

func fromCSV(t *testing.T, text string) *lookup.Bolt {
	path := filepath.Join(t.TempDir(), "users.csv")
	replace(t, path, text)
	return users(lookup.Bolt{CSV: &lookup.CSV{Path: path}})
}

const clean = "user_id,plan,seats\nu1,\"prö, yearly\",5\nu2,free,\n"

func TestCSVAsPeopleSaveIt(t *testing.T) {
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	for name, text := range map[string]string{
		"clean":       clean,
		"BOM, CRLF":   "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":          strings.ReplaceAll(clean, "\n", "\r"),
		"UTF-16":      wide,
		"semicolons":  "sep=;\nuser_id;plan;seats\nu1;prö, yearly;5\nu2;free;",
		"tabs":        "seats\tuser_id\tplan\n5\tu1\tprö, yearly\n\tu2\tfree\n",
		"title":       "Users, by \"plan\n,,\n\n" + clean + "\n,,\n",
		"typed":       " User ID , Plan, SEATS,\n u1 , \"prö, yearly\", 5,\nu2, free, ,\n",
		"given twice": clean + clean + ",nobody,1\n",
	} {
		t.Run(name, func(t *testing.T) {
			run := pipeline(fromCSV(t, text)).Gives(t, enriched)
			if got := run.Meter(bolttest.Name, "unmatched_total"); got != 2 {
				t.Errorf("counted %d as unmatched", got)
			}
		})
	}
}

func TestBadCSV(t *testing.T) {
	for text, words := range map[string]string{
		"":                                 "it is empty",
		"Title\nuser_id;plann;seats\n":     `line 2: there is no column "plan"; did you mean "plann"?`,
		"user_id,plan,plan,seats\n":        `two columns are named "plan"`,
		clean + "u1,other,5\n":             `line 4: the key "u1" is in an earlier row`,
		clean + "u4,a,b,5\n":               "line 4: the header has 3 columns, and this line 4",
		clean + "u4,a\n":                   "line 4: the header has 3 columns, and this line 2",
		clean + "u4,a,\"1,5\"\n":           `line 4: column "seats": "1,5" is not a whole number`,
		clean + "u4,pr\xf6,1\n":            "line 4: it is not UTF-8",
		clean + "u4,\"open,1\nu5,shut,1\n": "line 4: extraneous or missing",
	} {
		bolttest.Says(t, failure(t, fromCSV(t, text)), words)
	}
	small := fromCSV(t, clean)
	small.MaxSize = 100
	bolttest.Says(t, failure(t, small), "raise max_size")
	bolttest.Says(t, failure(t, users(lookup.Bolt{CSV: &lookup.CSV{Path: filepath.Join(t.TempDir(), "none")}})), "csv.path: open")
}

func TestKeysHaveTheInputsTypes(t *testing.T) {
	bolt := fromCSV(t, "day,code,what\n2026-03-10,0200,a\n2026-03-10,404,b\n")
	bolt.By, bolt.Match, bolt.Fields = []string{"time", "status"}, []string{"day", "code"}, []lookup.Field{{Name: "label", From: "what"}}
	bolttest.JSON(bolt, "label", `{"time":"2026-03-10T00:00:00Z","status":200}`, `{"time":"2026-03-10T00:00:00Z"}`).
		Gives(t, []string{`{"label":"a"}`, `{"label":null}`})
}

func TestAFailedRefreshKeepsTheOldData(t *testing.T) {
	bolt := fromCSV(t, clean)
	bolt.Refresh = 5 * time.Millisecond
	l := start(t, bolt)
	l.expectPlan("u2", "free")
	replace(t, bolt.CSV.Path, "user_id,plan,seats\nu2,half,1\nu9")
	l.awaitLog("the old data stays in use")
	l.expectPlan("u2", "free")
	replace(t, bolt.CSV.Path, "user_id,plan,seats\nu2,paid,1\n")
	l.awaitLog("works again")
	l.expectPlan("u2", "paid")
	if l.Meter(bolttest.Name, "refresh_failures_total") == 0 {
		t.Error("the failure was not counted")
	}
}

func TestMistakes(t *testing.T) {
	for words, bolt := range map[string]lookup.Bolt{
		"set one of csv":     {},
		"and has 2":          {CSV: &lookup.CSV{Path: "a"}, Redis: &lookup.Redis{}},
		"match: needs one":   {CSV: &lookup.CSV{Path: "a"}, Match: []string{"a", "b"}},
		"csv.separator":      {CSV: &lookup.CSV{Path: "a", Separator: "ab"}},
		"a string is one":    {Redis: &lookup.Redis{Read: "string"}},
		"redis.url: is not":  {Redis: &lookup.Redis{URL: "redis://u:s3/cret@h"}},
		"clickhouse.url: mu": {ClickHouse: &lookup.ClickHouse{URL: "clickhouse://u:1/s3@h:9000", Query: "q"}},
	} {
		bolt.Refresh = option.None
		_, err := pipeline(users(bolt)).Settle(t)
		if bolttest.Says(t, err, words); strings.Contains(fmt.Sprint(err), "s3") {
			t.Errorf("%v shows the password", err)
		}
	}
}
