package deadletter

import "testing"

func TestACauseHasNoValues(t *testing.T) {
	for reason, want := range map[string]string{
		`column "status": 70000 does not fit UInt16`:                  `column "status": # does not fit UInt16`,
		`field "time": "03/Foo/2026 \"x\"" is not a time`:             `field "time": "…" is not a time`,
		`expected a space at byte 41, after 203.0.113.9: see "GET /a`: `expected a space at byte #, after #: see "…"`,
		`code: 675, message: Cannot parse IPv4 'alice': it's no good`: `code: #, message: Cannot parse IPv4 "…": it's no good`,
		"2001:db8::1 is not UTF-8\nsecond line":                       `# is not UTF-8`,
		`panic: oops (at /src/bolt.go:12)`:                            `panic: oops (at /src/bolt.go:12)`,
	} {
		if got := (Letter{Reason: reason}).Cause(); got != want {
			t.Errorf("%s\n got %s\nwant %s", reason, got, want)
		}
	}
}
