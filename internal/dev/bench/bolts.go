package bench

import (
	"bytes"
	"context"
	_ "embed"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/maxmind/mmdbwriter"
	"github.com/maxmind/mmdbwriter/mmdbtype"

	"github.com/downspout-go/downspout/internal/dev/workload"
)

// boltCases are kafka-text with one bolt before the sink.
var boltCases = []Case{
	// Every row passes the filter and the expressions give back what was logged, so ClickHouse's cost stays the same.
	bolt("filter", nil, `when=status >= 200 && method in ["GET", "POST", "PUT", "DELETE", "HEAD"] && uri not startsWith "/healthz"`),
	bolt("transform", nil, `fields=[{name: uri, expr: "url_decode(uri)"}, {name: request_time, expr: "round(request_time * 1000) / 1000"}]`),
	routeCase(),
	bolt("split", splitJob, "field=protocol", "separator=/"),
	bolt("sample", sampleJob, "rate=0.5", "by=[id]"),
	bolt("dedupe", nil, "by=[id]", "within=1m"),
	bolt("lookup", adding("plan", planOf), "by=[user_id]", "fields=[plan]", "csv=data").with(plansFile),
	bolt("geoip", adding("geo_country", countryOf), "paths=[data]").with(countriesFile),
	bolt("useragent", adding("ua_os", systemOf)),
	shellCase(),
}

func bolt(kind string, job func(*bench) (Job, error), options ...string) Case {
	settings := []string{"sinks.warehouse.input=measured"}
	for _, option := range append(options, "type="+kind, "input=parse") {
		settings = append(settings, "bolts.measured."+option)
	}
	return Case{Name: "bolt-" + kind, Source: kafka(4), Shape: workload.Text, Settings: settings, Job: job}
}

func (c Case) with(data func() ([]byte, error)) Case {
	c.Data = data
	return c
}

func adding(name string, of func(workload.Event) string) func(*bench) (Job, error) {
	return func(b *bench) (Job, error) {
		return b.plainJob(workload.Text, workload.NewColumn(name, "LowCardinality(String)", of)), nil
	}
}

// only returns the named columns of the usual table.
func only(names ...string) []workload.Column {
	return slices.DeleteFunc(slices.Clone(workload.Text.Columns), func(c workload.Column) bool { return !slices.Contains(names, c.Name) })
}

func routeCase() Case {
	c := bolt("route", nil, "streams=[{name: failed, when: status >= 400}, {name: slow, when: request_time > 0.1}]")
	c.Settings[0] = "sinks.warehouse.input=[measured, measured.failed, measured.slow]"
	return c
}

// splitJob makes two rows of each message.
func splitJob(b *bench) (Job, error) {
	columns := slices.DeleteFunc(slices.Clone(workload.Text.Columns), func(c workload.Column) bool { return c.Name == "id" })
	return storing(b.load.Lines(workload.Text, 0, b.Rows), columns, func(yield func(workload.Event) bool) {
		for e := range b.load.Events(0, b.Rows) {
			for _, e.Protocol = range strings.Split(e.Protocol, "/") {
				if !yield(e) {
					return
				}
			}
		}
	}), nil
}

// sampleJob takes the bolt's word for which rows are kept, if they are about half.
func sampleJob(b *bench) (Job, error) {
	job := b.plainJob(workload.Text)
	job.Verify = func(ctx context.Context, db clickhouse.Conn) error {
		var ids []uint64
		if err := db.QueryRow(ctx, "SELECT groupUniqArray(id) FROM logs").Scan(&ids); err != nil {
			return err
		}
		if share := float64(len(ids)) / float64(b.Rows); share < 0.48 || share > 0.52 {
			return fmt.Errorf("%d of %d rows were kept", len(ids), b.Rows)
		}
		return workload.SumsOf(workload.Text.Columns, func(yield func(workload.Event) bool) {
			for i := 0; i < len(ids) && yield(b.load.Event(ids[i])); {
				i++
			}
		}).Verify(ctx, db)
	}
	return job, nil
}

func planOf(e workload.Event) string { return "plan-" + e.UserID[len(e.UserID)-1:] }

func plansFile() ([]byte, error) {
	file := []byte("user_id,plan\n")
	for user := range workload.Users {
		e := workload.Event{UserID: fmt.Sprint("u", user)}
		file = fmt.Appendf(file, "%s,%s\n", e.UserID, planOf(e))
	}
	return file, nil
}

func countryOf(e workload.Event) string { return countryAt(e.RemoteAddr.AsSlice()) }

func countryAt(ip net.IP) string { return string([]byte{'A' + ip[0]%26, 'A' + ip[1]%9}) }

// countriesFile gives each of the 65,536 networks with a prefix of 16 bits a country and a city.
func countriesFile() ([]byte, error) {
	tree, err := mmdbwriter.New(mmdbwriter.Options{DatabaseType: "Bench", IPVersion: 4, IncludeReservedNetworks: true})
	for i := 0; i < 1<<16 && err == nil; i++ {
		ip := net.IP{byte(i >> 8), byte(i), 0, 0}
		err = tree.Insert(&net.IPNet{IP: ip, Mask: net.CIDRMask(16, 32)}, mmdbtype.Map{
			"country": mmdbtype.Map{"iso_code": mmdbtype.String(countryAt(ip))},
			"city":    mmdbtype.Map{"names": mmdbtype.Map{"en": mmdbtype.String(fmt.Sprint("City ", i))}},
		})
	}
	var file bytes.Buffer
	if err == nil {
		_, err = tree.WriteTo(&file)
	}
	return file.Bytes(), err
}

func systemOf(e workload.Event) string {
	for _, pair := range [][2]string{{"Windows", "Windows"}, {"iPhone", "iOS"}, {"Android", "Android"}, {"Macintosh", "Mac OS X"}} {
		if strings.Contains(e.UserAgent, pair[0]) {
			return pair[1]
		}
	}
	return "Linux"
}

//go:embed echo.py
var echoProgram []byte

// shellCase passes three fields through Python, whose own time counts as Downspout's.
func shellCase() Case {
	c := bolt("shell", func(b *bench) (Job, error) {
		return storing(b.load.Lines(workload.Text, 0, b.Rows), only("id", "time", "uri"), b.load.Events(0, b.Rows)), nil
	}, "command=[python3, data]", "fields=[id, time, uri]", `emits=["id:uint", "time:time", uri]`)
	c.MaxRows = 300_000
	return c.with(func() ([]byte, error) { return echoProgram, nil })
}
