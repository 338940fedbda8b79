package tuple

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"strconv"
	"strings"
	"testing"
	"time"
)

// followedBy returns text with more in its spare capacity, as a value in the middle of a line has.
func followedBy(text, more string) []byte { return []byte(text + more)[:len(text)] }

// checkShortCuts compares what the short cuts accept with the standard library, and counts it.
func checkShortCuts(t *testing.T, text, more string) (accepted int) {
	t.Helper()
	if column := NewColumn(Field{Type: Uint}); column.TryDigits(followedBy(text, more)) {
		if want, err := strconv.ParseUint(text, 10, 64); err != nil || column.Uints()[0] != want {
			t.Fatalf("%q is read as %d; strconv gives %d, %v", text, column.Uints()[0], want, err)
		}
		accepted++
	}
	if column := NewColumn(Field{Type: IP}); column.TryIPv4(followedBy(text, more)) {
		if want, err := netip.ParseAddr(text); err != nil || column.Addr(0) != want {
			t.Fatalf("%q is read as %v; netip gives %v, %v", text, column.Addr(0), want, err)
		}
		accepted++
	}
	column := NewColumn(Field{Type: String})
	column.bytes = make([]byte, 0, 140)
	for column.TryShortText(followedBy(text, strings.Repeat(more, 4))) && column.Len() < 9 {
		if got := string(column.Bytes(0)) + string(column.Bytes(column.Len()-1)); got != text+text {
			t.Fatalf("%q and its copy are kept as %q", text, got)
		}
	}
	if len(text) <= 32 && len(more) >= 16 && column.Len() == 0 {
		t.Fatalf("no short cut copies %q", text)
	}
	zone := time.FixedZone("", 5*3600)
	if got, ok := parseUsualTime([]byte(text), zone); ok {
		for _, layout := range append([]string{time.RFC3339}, timeLayouts...) {
			if want, err := time.ParseInLocation(layout, text, zone); err == nil && got.Equal(want) {
				return accepted + 1
			}
		}
		t.Fatalf("%q is read as %v, which no layout gives", text, got)
	}
	return accepted
}

func TestShortCutsAgreeWithTheStandardLibrary(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	const junk = "0123456789.:/-+ TZa\xff"
	for range 3000 {
		at := time.Unix(random.Int64N(3e9)+1e9, random.Int64N(1e9)).In(time.FixedZone("", 1800*(random.IntN(48)-24)))
		for _, text := range []string{
			strconv.Itoa(random.IntN(1e8) >> random.IntN(27)),
			fmt.Sprintf("%d.%d.%d.%d", random.IntN(256), random.IntN(12), random.IntN(120), random.IntN(256)),
			at.Format(time.RFC3339Nano), at.Format(time.DateTime), at.Format("02/Jan/2006:15:04:05 -0700"), at.Format("02/Jan/2006:15:04:05.000"),
		} {
			if checkShortCuts(t, text, " 0123456789012345") != 1 {
				t.Fatalf("no short cut takes %q", text)
			}
			damaged := []byte(text)
			damaged[random.IntN(len(text))] = junk[random.IntN(len(junk))]
			checkShortCuts(t, string(damaged), "1.2.3.4.5.6.7.8.9")
			cut := random.IntN(len(text))
			checkShortCuts(t, text[:cut], text[cut:]+" 0123456789012345")
		}
	}
}

func FuzzShortCuts(f *testing.F) {
	for _, text := range []string{"00000200", "1.2.3.04", "256.1.1.1", "2100-02-29T00:00:00Z", "29/Feb/2024:23:59:59.5 -0330"} {
		f.Add(text, " and what follows")
	}
	f.Fuzz(func(t *testing.T, text, more string) { checkShortCuts(t, text, more) })
}
