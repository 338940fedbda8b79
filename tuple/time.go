package tuple

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"strings"
	"time"
)

// timeLayouts are the spellings that have one reading. Each takes a fraction after its seconds.
// Zone abbreviations are left out: most name several zones.
var timeLayouts = []string{
	"02/Jan/2006:15:04:05 -0700",
	"2006-01-02 15:04:05",
	"2006-01-02T15:04:05",
	"02/Jan/2006:15:04:05",
	"2006-01-02 15:04:05Z07:00",
	"2006-01-02T15:04:05Z0700",
	"2006-01-02 15:04:05Z0700",
	"2006-01-02 15:04:05Z07",
	"2006-01-02T15:04:05Z07",
	"2006-01-02 15:04:05 Z07:00",
	"2006-01-02 15:04:05 Z0700",
	"2006-01-02 15:04",
	"2006-01-02",
	"2006/01/02 15:04:05",
	"2006/01/02",
	"2/Jan/2006:15:04:05 Z07:00",
	"2/Jan/2006:15:04:05 Z0700",
	"2/Jan/2006 15:04:05",
	"Mon, 2 Jan 2006 15:04:05 -0700",
	"Mon, 2 Jan 2006 15:04:05",
	time.ANSIC,
}

// parseTime returns the Unix nanoseconds that text spells.
func parseTime(text []byte, zone *time.Location) (int64, error) {
	if len(text) > 64 {
		return 0, notA("a time", text)
	}
	if nanos, isNumber, err := parseEpoch(text); isNumber {
		return nanos, err
	}
	spelt, zone := strings.TrimSpace(borrow(text)), cmp.Or(zone, time.UTC)
	if len(spelt) > 10 && spelt[10] == 'T' {
		if t, err := time.ParseInLocation(time.RFC3339, spelt, zone); err == nil {
			return unixNanos(t)
		}
	}
	for _, suffix := range [...]string{" UTC", " GMT"} {
		if bare, found := strings.CutSuffix(spelt, suffix); found {
			spelt, zone = bare, time.UTC
		}
	}
	for _, layout := range timeLayouts {
		// A failed attempt allocates, so skip the layouts that differ in their first separator.
		if len(spelt) < 5 || (layout[4] == '-') != (spelt[4] == '-') {
			continue
		}
		if t, err := time.ParseInLocation(layout, spelt, zone); err == nil {
			return unixNanos(t)
		}
	}
	return 0, notA("a valid time, such as 2026-03-10T08:00:00Z, 10/Mar/2026:08:00:00 +0000 or Unix time", text)
}

// parseEpoch reads Unix time in seconds, milliseconds, microseconds or nanoseconds. From 1973 to 2261
// the units do not overlap. Other numbers, such as 0 or 20260310, are refused rather than guessed at.
func parseEpoch(text []byte) (nanos int64, isNumber bool, err error) {
	whole, fraction, _ := bytes.Cut(text, []byte("."))
	count, isNumber := digits(whole)
	_, plainFraction := digits(fraction)
	if !isNumber || len(fraction) > 0 && !plainFraction {
		return parseLongEpoch(text)
	}
	for unit := uint64(time.Second); unit > 0; unit /= 1000 {
		if count >= 1e17/unit && count < math.MaxInt64/unit {
			total := count * unit
			for _, digit := range fraction {
				unit /= 10
				total += uint64(digit-'0') * unit
			}
			return int64(total), true, nil
		}
	}
	return 0, true, notEpoch(text)
}

// parseLongEpoch reads the numbers that digits does not: 19 digits, and exponents as in 1.77e+09.
func parseLongEpoch(text []byte) (nanos int64, isNumber bool, err error) {
	if bytes.ContainsAny(text, ":/-") {
		return 0, false, nil
	}
	exact, isNumber := parseExact(text)
	if !isNumber {
		return 0, false, nil
	}
	plain := exact.FloatString(9)
	if len(plain) <= len("123456789012345678.123456789") {
		return parseEpoch([]byte(plain))
	}
	if !exact.IsInt() || !exact.Num().IsInt64() {
		return 0, true, notEpoch(text)
	}
	return exact.Num().Int64(), true, nil
}

func notEpoch(text []byte) error { return notA("a Unix time between 1973 and 2261", text) }

func unixNanos(t time.Time) (int64, error) {
	const limit = math.MaxInt64 / int64(time.Second)
	if seconds := t.Unix(); seconds <= -limit || seconds >= limit {
		return 0, fmt.Errorf("the year %d is out of range: times run from 1678 to 2261", t.Year())
	}
	return t.UnixNano(), nil
}
