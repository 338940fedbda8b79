package e2e

import (
	"bytes"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/maxmind/mmdbwriter"
	"github.com/maxmind/mmdbwriter/mmdbtype"

	"github.com/downspout-go/downspout/internal/dev/devserver"
	"github.com/downspout-go/downspout/internal/dev/servertest"
	"github.com/downspout-go/downspout/service"
)

// visitorsDatabase returns a MaxMind DB that knows 203.0.113.64/26 only, and so no address that has been masked.
func visitorsDatabase(t *testing.T, record mmdbtype.Map) []byte {
	tree, err := mmdbwriter.New(mmdbwriter.Options{DatabaseType: "Test", IncludeReservedNetworks: true})
	if err != nil {
		t.Fatal(err)
	}
	if err := tree.Insert(&net.IPNet{IP: net.IP{203, 0, 113, 64}, Mask: net.CIDRMask(26, 32)}, record); err != nil {
		t.Fatal(err)
	}
	var content bytes.Buffer
	if _, err := tree.WriteTo(&content); err != nil {
		t.Fatal(err)
	}
	return content.Bytes()
}

func TestEnrichAndMaskConfig(t *testing.T) {
	db, dir := servertest.ClickHouse(t, devserver.ClickHouseOptions{}), t.TempDir()
	write := func(name string, content []byte) {
		if err := os.WriteFile(filepath.Join(dir, name), content, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	write("GeoLite2-City.mmdb", visitorsDatabase(t, mmdbtype.Map{"country": mmdbtype.Map{"iso_code": mmdbtype.String("DE")}}))
	write("GeoLite2-ASN.mmdb", visitorsDatabase(t, mmdbtype.Map{"autonomous_system_number": mmdbtype.Uint32(64500)}))
	t.Setenv("LOG_FILES", filepath.Join(dir, "*.log"))
	t.Setenv("GEOIP_DIR", dir)
	t.Setenv("CLICKHOUSE_URL", db.URL())
	t.Setenv("VISITOR_KEY", "a key that is long enough")

	const firefox = `"Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0"`
	// The first run creates the table. The second finds it, and so asks for other fields and types.
	for name, lines := range map[string]string{
		"a.log": `10.0.0.2 - ann [10/Mar/2026:08:00:01 +0000] "GET / HTTP/1.1" 200 5 "-" ` + firefox + ` "192.0.2.77, 203.0.113.77"
2001:db8:1:2::77 - - [10/Mar/2026:08:00:02 +0000] "GET / HTTP/1.1" 200 5 "-" "curl/8.5.0" "203.0.113.77"
`,
		"b.log": `203.0.113.77 - - [10/Mar/2026:08:00:03 +0000] "GET / HTTP/1.1" 200 5 "-" ` + firefox + ` "-"
198.51.100.77 - - [10/Mar/2026:08:00:04 +0000] "-" 400 0 "-" "-" "-"
`,
	} {
		write(name, []byte(lines))
		var output bytes.Buffer
		args := []string{"run", "-c", "../configs/enrich-and-mask.yaml", "--set", "state=" + filepath.Join(dir, "state")}
		if status := service.New().Execute(t.Context(), args, &output, &output); status != 0 {
			t.Fatalf("status %d: %s", status, &output)
		}
	}

	got := db.Query(`SELECT replace(toString(remote_addr), '::ffff:', ''), ifNull(geo_country, ''), ifNull(geo_asn, 0), ifNull(ua_browser, ''),
		ifNull(ua_device_type, ''), count() OVER (PARTITION BY visitor) FROM enriched_logs ORDER BY time`)
	want := "203.0.113.0\tDE\t64500\tFirefox\tdesktop\t2\n2001:db8:1::\t\t0\tcurl\tbot\t1\n" +
		"203.0.113.0\tDE\t64500\tFirefox\tdesktop\t2\n198.51.100.0\t\t0\t\t\t1"
	if got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
	all := db.Query("SELECT * FROM enriched_logs SETTINGS asterisk_include_alias_columns = 1")
	for _, secret := range []string{".77", "::77", "ann", "Gecko"} {
		if strings.Contains(all, secret) {
			t.Errorf("the table has %q:\n%s", secret, all)
		}
	}
}
