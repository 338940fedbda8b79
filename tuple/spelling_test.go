package tuple

import (
	"testing"
	"time"
)

func TestTimeSpellingsWithOneReading(t *testing.T) {
	want := time.Date(2026, time.March, 10, 8, 0, 0, 0, time.UTC)
	for _, text := range []string{
		"202603100800", "20260310080000", "20260310080000000", "20260310T080000Z", "20260310T100000+0200",
		"[10/Mar/2026:08:00:00 +0000]", "[2026-03-10T08:00:00Z]", "Mar/10/2026:10:00:00 +0200", "10-Mar-2026 08:00:00.000",
		"2026-03-10 09:00:00 +0100 CET", "2026-03-10 08:00:00 +0000 UTC", "2026-03-10T08:00Z", "2026-03-10 08:00:00,000",
		"Tue Mar 10 09:00:00 +0100 2026", "2026/03/10 09:00:00 +0100", "1773129600000",
		"2026-03-10t08:00:00z", "2026-03-10 09:00:00 +01", "Tue Mar 10 08:00:00 UTC 2026", "10/MAR/2026:08:00:00 +0000", "2026-03-10 08:00:00 utc",
	} {
		if nanos, err := parseTime([]byte(text), nil); err != nil || nanos != want.UnixNano() {
			t.Errorf("%s gives %v, %v", text, time.Unix(0, nanos).UTC(), err)
		}
	}
}

func TestANumberThatIsBothUnixTimeAndADateIsRefused(t *testing.T) {
	if nanos, err := parseTime([]byte("260310080000"), nil); err == nil {
		t.Errorf("it gives %v", time.Unix(0, nanos).UTC())
	}
}
