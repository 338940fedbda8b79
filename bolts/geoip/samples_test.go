//go:build samplelogs

package geoip_test

import (
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/downspout-go/downspout/bolts/geoip"
	"github.com/downspout-go/downspout/bolts/internal/bolttest"
	"github.com/downspout-go/downspout/topologytest"
)

// MaxMind's test databases give the records that they were built from.
func TestMaxMindsSamples(t *testing.T) {
	for name, paths := range map[string]map[string]string{
		"GeoLite2-ASN-Test": {"geo_asn": "autonomous_system_number", "geo_as_org": "autonomous_system_organization"},
		"GeoLite2-City-Test": {
			"geo_continent": "continent.code", "geo_country": "country.iso_code", "geo_country_name": "country.names.en",
			"geo_region": "subdivisions.0.names.en", "geo_city": "city.names.en", "geo_postal_code": "postal.code",
			"geo_latitude": "location.latitude", "geo_longitude": "location.longitude", "geo_time_zone": "location.time_zone",
		},
	} {
		base := filepath.Join(os.Getenv("DOWNSPOUT_SAMPLE_LOGS"), name)
		source, err := os.ReadFile(base + ".json")
		if err != nil {
			t.Fatal(err)
		}
		var addrs []string
		var records []gjson.Result
		for _, entry := range gjson.ParseBytes(source).Array() {
			for network, record := range entry.Map() {
				addrs, records = append(addrs, netip.MustParsePrefix(network).Addr().String()), append(records, record)
			}
		}
		p := bolttest.New(topologytest.Messages(addrs...), "$remote_addr", &geoip.Bolt{Paths: []string{base + ".mmdb"}})
		if topologytest.Run(t, p.Topology); p.Sink.Len() != len(addrs) || len(addrs) < 100 {
			t.Fatalf("%s: %d rows for %d addresses", name, p.Sink.Len(), len(addrs))
		}
		for i, row := range p.Sink.Tuples() {
			for field, path := range paths {
				if got, want := row.String(field), records[i].Get(path).String(); got != strings.TrimSuffix(want, ".0") {
					t.Errorf("%s of %s is %q, want %q", field, addrs[i], got, want)
				}
			}
		}
	}
}
