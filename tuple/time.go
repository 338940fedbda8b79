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
	"2006-01-02 15:04:05 Z07",
	"2006-01-02 15:04",
	"2006-01-02",
	"2006/01/02 15:04:05",
	"2006/01/02",
	"2/Jan/2006:15:04:05 Z07:00",
	"2/Jan/2006:15:04:05 Z0700",
	"2/Jan/2006 15:04:05",
	"2 Jan 2006 15:04:05",
	"Jan 2, 2006 15:04:05",
	"2.1.2006 15:04:05",
	"Mon, 2 Jan 2006 15:04:05 -0700",
	"Mon, 2 Jan 2006 15:04:05",
	time.ANSIC,
	time.RubyDate,
	"Jan/2/2006:15:04:05 Z0700",
	"Jan/2/2006:15:04:05",
	"2/Jan/2006 15:04:05 Z0700",
	"2-Jan-2006 15:04:05 Z0700",
	"2-Jan-2006 15:04:05",
	"2-Jan-2006:15:04:05 Z0700",
	"2 Jan 2006 15:04:05 Z0700",
	"Jan 2 2006 15:04:05",
	"2006/01/02 15:04:05 Z0700",
	"2006/Jan/2:15:04:05 Z0700",
	"2006.01.02 15:04:05",
	"2006-01-02T15:04Z07:00",
	"2006-01-02T15:04",
	"2006-01-02 15:04:05 -0700 MST",
	"20060102T150405Z0700",
	"20060102T150405",
	"20060102 15:04:05",
}

const shortYearLayout = "060102150405"

// parseTime returns the Unix nanoseconds that text spells.
func parseTime(text []byte, zone *time.Location) (int64, error) {
	if len(text) > 64 {
		return 0, notA("a time", text)
	}
	if t, ok := parseUsualTime(text, cmp.Or(zone, time.UTC)); ok {
		return unixNanos(t)
	}
	if t, ok := parseCompactTime(text, cmp.Or(zone, time.UTC)); ok {
		return unixNanos(t)
	}
	if len(text) > 2 && text[0] == '[' && text[len(text)-1] == ']' { // Apache's %t brings its own brackets.
		return parseTime(text[1:len(text)-1], zone)
	}
	if len(text) == len(shortYearLayout) {
		if _, err := time.Parse(shortYearLayout, borrow(text)); err == nil {
			return 0, fmt.Errorf("%s could be Unix time or a date with a two-digit year; write the year in full", Quote(text))
		}
	}
	if nanos, isNumber, err := parseEpoch(text); isNumber {
		return nanos, err
	}
	spelt, zone := strings.ToUpper(strings.TrimSpace(borrow(text))), cmp.Or(zone, time.UTC)
	if len(spelt) > 10 && spelt[10] == 'T' {
		if t, err := time.ParseInLocation(time.RFC3339, spelt, zone); err == nil {
			return unixNanos(t)
		}
	}
	for _, name := range [...]string{" UTC", " GMT"} {
		// The date command puts the year after the zone.
		if before, after, found := strings.Cut(spelt, name); found && (after == "" || after[0] == ' ') {
			spelt, zone = before+after, time.UTC
		}
	}
	for _, layout := range timeLayouts {
		// A failed attempt allocates, so skip the layouts that differ in their first separator.
		if len(spelt) < 5 || (layout[4] == '-') != (spelt[4] == '-') {
			continue
		}
		t, err := time.ParseInLocation(layout, spelt, zone)
		if err != nil {
			continue
		}
		// Where the clocks skip midnight, Go may put the start of a date in the evening before.
		if !strings.Contains(layout, ":") && t.Hour() > 12 {
			_, t = t.ZoneBounds()
		}
		return unixNanos(t)
	}
	if _, err := time.Parse("_2/_2/2006", strings.Fields(spelt + " .")[0]); err == nil {
		return 0, fmt.Errorf("%s could have its day or its month first; write it as 2026-03-10 08:00:00", Quote(text))
	}
	return 0, notA("a valid time, such as 2026-03-10T08:00:00Z, 10/Mar/2026:08:00:00 +0000 or Unix time", text)
}

// parseUsualTime reads the two spellings that nearly all logs use, 2026-03-10T08:00:00 and
// 10/Mar/2026:08:00:00, several times faster than time.Parse. It leaves every mistake for that to find.
func parseUsualTime(text []byte, zone *time.Location) (t time.Time, ok bool) {
	const months = "JanFebMarAprMayJunJulAugSepOctNovDec"
	var year, month, day int
	var offsetMark string // what comes before the offset's sign
	switch {
	case len(text) >= 19 && text[4] == '-' && text[7] == '-' && (text[10] == 'T' || text[10] == ' '):
		year, month, day, text = pair(text)*100+pair(text[2:]), pair(text[5:]), pair(text[8:]), text[11:]
	case len(text) >= 20 && text[2] == '/' && text[6] == '/' && text[11] == ':':
		if at := strings.Index(months, borrow(text[3:6])); at%3 == 0 {
			month = at/3 + 1
		}
		year, day, text, offsetMark = pair(text[7:])*100+pair(text[9:]), pair(text), text[12:], " "
	default:
		return t, false
	}
	hour, minute, second := pair(text), pair(text[3:]), pair(text[6:])
	if year > 9999 || month < 1 || month > 12 || day < 1 || day > daysIn(month, year) ||
		text[2] != ':' || text[5] != ':' || hour > 23 || minute > 59 || second > 59 {
		return t, false
	}
	nanos := 0
	if text = text[8:]; len(text) > 1 && text[0] == '.' && text[1]-'0' <= 9 {
		text = text[1:]
		for unit := 100_000_000; len(text) > 0 && text[0]-'0' <= 9; unit, text = unit/10, text[1:] {
			nanos += int(text[0]-'0') * unit
		}
	}
	switch offset, marked := strings.CutPrefix(borrow(text), offsetMark); {
	case len(text) == 0:
	case offset == "Z" && offsetMark == "":
		zone = time.UTC
	case marked && (len(offset) == 5 || len(offset) == 6 && offset[3] == ':') && (offset[0] == '+' || offset[0] == '-'):
		hours, minutes := pair(text[len(offsetMark)+1:]), pair(text[len(text)-2:])
		if hours > 23 || minutes > 59 {
			return t, false
		}
		if minutes += 60 * hours; offset[0] == '+' {
			minutes = -minutes
		}
		minute, zone = minute+minutes, time.UTC
	default:
		return t, false
	}
	return time.Date(year, time.Month(month), day, hour, minute, second, nanos, zone), true
}

// parseCompactTime reads 202603100800, and the same with seconds or milliseconds. As Unix time, a number of
// those lengths that starts with 19 or 20 would be in the 1970s.
func parseCompactTime(text []byte, zone *time.Location) (time.Time, bool) {
	const layout = "20060102150405.000"
	if len(text) != 12 && len(text) != 14 && len(text) != 17 || pair(text) != 19 && pair(text) != 20 {
		return time.Time{}, false
	}
	if _, isNumber := digits(text); !isNumber {
		return time.Time{}, false
	}
	spelt := string(text)
	if len(spelt) == 17 {
		spelt = spelt[:14] + "." + spelt[14:]
	}
	t, err := time.ParseInLocation(layout[:len(spelt)], spelt, zone)
	return t, err == nil
}

// pair reads two digits. Anything else gives a number too large for any part of a time.
func pair(text []byte) int {
	if tens, ones := text[0]-'0', text[1]-'0'; tens <= 9 && ones <= 9 {
		return int(tens)*10 + int(ones)
	}
	return 10000
}

// daysIn leaves 29 February to time.Parse in the years that end a century.
func daysIn(month, year int) int {
	if month == 2 && year%4 == 0 && year%100 != 0 {
		return 29
	}
	return [...]int{31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31}[month-1]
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
