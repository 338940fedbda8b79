package tuple

import (
	"math/rand/v2"
	"testing"
	"time"
)

func TestATimeIsReadTheSameAfterAnyOther(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for _, text := range []string{
		"2026-03-10T08:00:00.125Z", "2026-03-10 08:00:00.123456789+01:00", "2026-03-10T08:00:00.1234567891Z", "10/Mar/2026:08:00:00.250",
		"1969-12-31T23:59:59.5Z", "2.1.2026 08:00:00", "2.1.2026 08:00:00.5", "1773129600.125", "1773129600125.125", "1773129600.12e0",
		"1.773129600e9", "9223372035.999", "2026-03-10T08:00:00Z",
	} {
		var last lastTime
		for range 2000 {
			changed := []byte(text)
			for range random.IntN(3) {
				changed[len(text)-1-random.IntN(1+random.IntN(len(text)))] = "0123456789012345.:e Z"[random.IntN(21)]
			}
			got, err := last.parse(changed, time.UTC)
			if want, wantErr := parseTime(changed, time.UTC); got != want || (err == nil) != (wantErr == nil) {
				t.Fatalf("after %q, %q is read as %d, %v; alone it is %d, %v", last.text, changed, got, err, want, wantErr)
			}
		}
	}
}
