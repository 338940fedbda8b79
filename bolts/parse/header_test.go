package parse_test

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/downspout-go/downspout/bolts/parse"
	"github.com/downspout-go/downspout/bolts/parse/internal/format"
	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/spouts/file"
	"github.com/downspout-go/downspout/topologytest"
	"github.com/downspout-go/downspout/tuple"
)

func TestCSVAsPeopleSaveIt(t *testing.T) {
	const row = `{"status":200,"user_agent":"a, \"b\"; c","shop_id":"7"}`
	for name, lines := range map[string][]string{
		"plain":     {"status,user_agent,shop_id", `200,"a, ""b""; c",7`},
		"Excel":     {"\ufeffsep=;\r", "Status;User Agent;Shop-ID;\r", ";;;\r", `200;"a, ""b""; c";7;` + "\r"},
		"tabs":      {"STATUS\tUSER_AGENT\tSHOP_ID", "200\ta, \"b\"; c\t7"},
		"spaced":    {"", ",,", ` "status" , user_agent , shop_id`, ` 200 , "a, ""b""; c" , 7 `},
		"title":     {"Requests, March", "status,user_agent,shop_id", `200,"a, ""b""; c",7`},
		"repeated":  {"status,user_agent,shop_id", "shop_id,status,user_agent", `7,200,"a, ""b""; c"`},
		"old Mac":   {"status,user_agent,shop_id\r" + `200,"a, ""b""; c",7` + "\r"},
		"in one go": {"status,user_agent,shop_id\r\n" + `200,"a, ""b""; c",7` + "\r\n"},
	} {
		t.Run(name, func(t *testing.T) { run(t, formats("csv"), everything, lines...).has(t, row).rejects(t) })
	}
}

func TestCSVRowsThatDoNotFit(t *testing.T) {
	check(t, formats("csv"), everything, []lineCase{
		{"Access log,,", "remove it if it is a title"},
		{"200,GET,a", "no header line has come before it"},
		{"status,method,note", ""},
		{"200,GET", "expected 3 values"},
		{"200,GET,a,b", "goes on after"},
		{`200,GET,"two`, "closing quote"},
		{",GET,words alone", `{"status":null,"method":"GET","note":"words alone"}`},
	})
}

func TestARowOfWordsIsNotAHeader(t *testing.T) {
	run(t, formats("csv"), everything, "", "method,note\nGET,words").has(t, `{"method":"GET","note":"words"}`)
}

func TestHeaderOption(t *testing.T) {
	bolt := &parse.Bolt{Format: []string{"csv"}, Header: []string{"status", "UserID"}, Separator: "|"}
	run(t, bolt, uses("status", "UserID:int"), "Status|UserID", "200|7").has(t, `{"status":200,"UserID":7}`).rejects(t)
	bolt = &parse.Bolt{Format: []string{"w3c"}, Header: []string{"sc-status", "c-ip"}}
	run(t, bolt, everything, "200 ::1").has(t, `{"status":200,"remote_addr":"::1"}`)
}

func TestW3CFollowsItsFieldsLines(t *testing.T) {
	check(t, &parse.Bolt{Format: []string{"w3c"}, Zone: "Asia/Tokyo"}, everything, []lineCase{
		{"200 5", "no #Fields line has come before it"},
		{"#Software: a server", ""},
		{"#Fields: sc-status sc-bytes", ""},
		{"200 5", `{"status":200,"bytes":5}`},
		{"#Fields: sc-bytes sc-status date time time-taken cs(User-Agent)", ""},
		{`200 404 2026-03-10 08:00:00 0.5 "a+b c"`, `{"status":404,"bytes":200,"time":"2026-03-10T08:00:00Z","request_time":0.5,"user_agent":"a+b c"}`},
		{`200 404 2026-03-10 08:00:00 5 "a+b`, `{"request_time":0.005,"user_agent":"\"a b"}`},
		{"200 5", "expected 6 values"},
	})
}

func TestEachFileHasItsOwnHeaderWhichOutlastsARestart(t *testing.T) {
	for format, headers := range map[string][2]string{
		"csv":        {"status\tbytes", "bytes\tstatus"},
		"w3c":        {"#Fields: sc-status sc-bytes", "#Fields: sc-bytes sc-status"},
		"cloudfront": {"#Fields: sc-status sc-bytes", "#Fields: sc-bytes sc-status"},
	} {
		t.Run(format, func(t *testing.T) {
			dir, state, rows := t.TempDir(), t.TempDir(), &topologytest.Collector{}
			load := func(files map[string]string) result {
				for name, text := range files {
					if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
						t.Fatal(err)
					}
				}
				spout := &file.Spout{Paths: []string{filepath.Join(dir, "*")}}
				r := topologytest.Start(t, pipeline(spout, formats(format), rows), engine.Options{State: state})
				if err := r.Wait(); err != nil {
					t.Fatal(err)
				}
				return result{r, rows}
			}
			a, b := headers[0]+"\n200\t1\n", headers[1]+"\n1\t200\n"
			load(map[string]string{"a": a, "b": b})
			const row = `{"status":200,"bytes":1}`
			r := load(map[string]string{"a": a + "200\t1\n", "b": b + "1\t200\n", "c": "200\t1\n"}).has(t, row, row, row, row)
			if letters := r.DeadLetters(); len(letters) != 1 || filepath.Base(letters[0].Partition) != "c" {
				t.Errorf("got the dead letters %v, want one for the file with no header", letters)
			}
		})
	}
}

func TestARowMayHaveNoMoreValuesThanTheLimit(t *testing.T) {
	for _, last := range []string{"1", `"1"`, ""} {
		d := newDirect(t, &parse.Bolt{Format: []string{"csv"}, Header: []string{"status"}, Extra: "ignore"}, uses("status"))
		most := strings.Repeat("1,", format.MaxKeys-1) + last
		if rows := d.execute(d.frameOf(most, "1,"+most)).Len(); rows != 1 || len(d.reasons) != 1 || !strings.Contains(d.reasons[0].Error(), "at most 10000") {
			t.Errorf("ending in %q, a line at the limit and one past it gave %d rows and %v", last, rows, d.reasons)
		}
	}
}

func TestTheHeadersOfManyOldFilesAreForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, state, rows := t.TempDir(), t.TempDir(), &topologytest.Collector{}
		write := func(name, text string) {
			if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		live := "status,bytes\n"
		load := func() int64 {
			live += "200,1\n"
			write("live", live)
			spout := &file.Spout{Paths: []string{filepath.Join(dir, "*")}}
			r := topologytest.Start(t, pipeline(spout, formats("csv"), rows), engine.Options{State: state})
			if err := r.Wait(); err != nil || len(r.DeadLetters()) > 0 {
				t.Fatal(err, r.DeadLetters())
			}
			return r.Meter("parse", "state_bytes")
		}
		for i := range 5001 {
			write(strconv.Itoa(i), "bytes,status\n"+strconv.Itoa(i)+",200\n")
		}
		all := load()
		time.Sleep(29 * 24 * time.Hour)
		if kept := load(); kept < all/2 {
			t.Errorf("after 29 days, %d of %d bytes are left", kept, all)
		}
		time.Sleep(3 * 24 * time.Hour)
		load() // The meter of this run also counts the buffer in which the deletions are saved.
		if kept := load(); kept == 0 || kept > all/1000 {
			t.Errorf("after 32 days, %d of %d bytes are left", kept, all)
		}
	})
}

func TestALateLineOfAnOlderFileLeavesThePathsHeaderAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDirect(t, formats("csv"), uses("status"))
		read := func(series uint64, lines ...string) *tuple.Frame {
			in := d.frameOf(lines...)
			in.SetSource(tuple.Source{Spout: "in", Partition: "access.csv", Series: series})
			return d.execute(in)
		}
		read(1, "bytes,status", "5,200")
		read(2, "status,bytes", "200,5")
		time.Sleep(24 * time.Hour)
		read(1, "5,200")
		emptied := read(3, "404,5")
		if got := string(emptied.Tuple(0).AppendJSON(nil)); got != `{"status":404}` {
			t.Errorf("the file that was emptied in place gives %s", got)
		}
	})
}
