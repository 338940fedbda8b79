package geoip_test

import (
	"bytes"
	"errors"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/maxmind/mmdbwriter"
	mmdb "github.com/maxmind/mmdbwriter/mmdbtype"

	"github.com/downspout-go/downspout/bolts/geoip"
	"github.com/downspout-go/downspout/bolts/internal/bolttest"
	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/internal/dev/servertest"
	"github.com/downspout-go/downspout/topologytest"
	"github.com/downspout-go/downspout/tuple"
)

func database(t *testing.T, version int, record mmdb.Map, networks ...string) []byte {
	tree, err := mmdbwriter.New(mmdbwriter.Options{DatabaseType: "Test", IPVersion: version, IncludeReservedNetworks: true, Languages: []string{"de", "en"}})
	if err != nil {
		t.Fatal(err)
	}
	for _, text := range networks {
		_, network, _ := net.ParseCIDR(text)
		if err := tree.Insert(network, record); err != nil {
			t.Fatal(err)
		}
	}
	var content bytes.Buffer
	if _, err := tree.WriteTo(&content); err != nil {
		t.Fatal(err)
	}
	return content.Bytes()
}

func write(t *testing.T, path string, content []byte) string {
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestFieldsComeFromAllDatabases(t *testing.T) {
	city := write(t, filepath.Join(t.TempDir(), "city"), database(t, 6, mmdb.Map{
		"continent": mmdb.Map{"code": mmdb.String("EU")}, "country": mmdb.Map{"iso_code": mmdb.String("DE"), "names": mmdb.Map{"en": mmdb.String("Germany")}},
		"subdivisions": mmdb.Slice{mmdb.Map{"names": mmdb.Map{"de": mmdb.String("Bayern")}}}, "postal": mmdb.Map{"code": mmdb.String("80331")},
		"city":     mmdb.Map{"names": mmdb.Map{"en": mmdb.String("Munich"), "de": mmdb.String("München")}},
		"location": mmdb.Map{"latitude": mmdb.Float64(48.1), "longitude": mmdb.Float64(0), "time_zone": mmdb.String("Europe/Berlin")},
	}, "203.0.113.0/24", "2001:db8::/32"))
	asn := write(t, filepath.Join(t.TempDir(), "asn"), database(t, 4,
		mmdb.Map{"autonomous_system_number": mmdb.Uint32(64500), "autonomous_system_organization": mmdb.String("Example")}, "203.0.113.0/25"))
	bolt := &geoip.Bolt{Paths: []string{asn, city}, Field: "a", Language: "de"}
	all := "geo_continent geo_country geo_country_name geo_region geo_city geo_postal_code geo_latitude geo_longitude geo_time_zone geo_asn geo_as_org"
	bolttest.JSON(bolt, all, `{"a":"203.0.113.7"}`).Gives(t, []string{`{"geo_continent":"EU","geo_country":"DE","geo_country_name":"Germany",` +
		`"geo_region":"Bayern","geo_city":"München","geo_postal_code":"80331","geo_latitude":48.1,"geo_longitude":0,` +
		`"geo_time_zone":"Europe/Berlin","geo_asn":64500,"geo_as_org":"Example"}`})

	const placed, unknown = `{"geo_country":"DE","geo_asn":null}`, `{"geo_country":null,"geo_asn":null}`
	run := bolttest.JSON(bolt, "geo_country geo_asn", `{"a":"203.0.113.200"}`, `{"a":"2001:db8::1"}`, `{"a":"10.0.0.1"}`, `{"a":"host.test"}`, `{}`).
		Gives(t, []string{placed, placed, unknown, unknown, unknown})
	if got := run.Meter(bolttest.Name, "unmatched_total"); got != 3 {
		t.Errorf("counted %d as unmatched", got)
	}

	bolt.Language = "fr"
	bolttest.Says(t, topologytest.Start(t, bolttest.JSON(bolt, "").Topology, engine.Options{}).Wait(), "choose from de, en")
}

func TestAFileThatIsOverwritten(t *testing.T) {
	in := func(country string) []byte {
		return database(t, 4, mmdb.Map{"country": mmdb.Map{"iso_code": mmdb.String(country)}}, "203.0.113.0/24")
	}
	path := write(t, filepath.Join(t.TempDir(), "db"), in("DE"))
	feeder := topologytest.NewFeeder(tuple.Field{Name: tuple.RawField, Type: tuple.String})
	p := bolttest.New(feeder, "$remote_addr", &geoip.Bolt{Paths: []string{path}, Refresh: 5 * time.Millisecond}, "geo_country")
	run := topologytest.Start(t, p.Topology, engine.Options{})
	after := func(logged string, want ...string) {
		servertest.Eventually(t, func() error {
			if !strings.Contains(run.Logs(), logged) {
				return errors.New("the log lacks " + logged)
			}
			return nil
		})
		feeder.Feed("203.0.113.1")
		servertest.Eventually(t, func() error {
			if got := p.Sink.Strings("geo_country"); !slices.Equal(got, want) {
				return errors.New("got " + strings.Join(got, " "))
			}
			return nil
		})
	}
	after("", "DE")
	write(t, path, in("FR")[:40])
	after("not a whole MaxMind DB", "DE", "DE")
	write(t, path, in("FR"))
	after("works again", "DE", "DE", "FR")
}

func TestMistakes(t *testing.T) {
	bolttest.Combined(&geoip.Bolt{Paths: []string{"a"}, Field: "status"}).IsRefused(t, "name a field that holds an address")
	missing := bolttest.Combined(&geoip.Bolt{Paths: []string{filepath.Join(t.TempDir(), "none")}})
	bolttest.Says(t, topologytest.Start(t, missing.Topology, engine.Options{}).Wait(), "paths: open")
}
