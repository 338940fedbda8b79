//go:build samplelogs

package useragent

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ua-parser/uap-go/uaparser"
)

func TestRealHeadersGiveWhatTheLibraryDoes(t *testing.T) {
	log, err := os.ReadFile(filepath.Join(os.Getenv("DOWNSPOUT_SAMPLE_LOGS"), "apache-combined.log"))
	if err != nil {
		t.Fatal(err)
	}
	r, err := loadRules()
	if err != nil {
		t.Fatal(err)
	}
	parser, _ := uaparser.New() // It has just worked for loadRules.
	seen := map[string]bool{}
	for line := range strings.Lines(string(log)) {
		header := strings.Split(line, `"`)[5]
		if seen[header] {
			continue
		}
		seen[header] = true
		browser, system, device := r.parse(header)
		browser.Family, system.Family, device.Family = cmp.Or(browser.Family, "Other"), cmp.Or(system.Family, "Other"), cmp.Or(device.Family, "Other")
		if want := parser.Parse(header); browser != *want.UserAgent || system != *want.Os || device != *want.Device {
			t.Errorf("%s gives %v, %v and %v", header, browser, system, device)
		}
	}
	if len(seen) < 500 {
		t.Errorf("there were only %d headers", len(seen))
	}
}
