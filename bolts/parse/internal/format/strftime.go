package format

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"time"
)

// spelledTime is the name of a time in a spelling of the user's own.
const spelledTime = "time_spelled"

// deriveSpelledTime derives time from a spelledTime with the given Go layout, unless the format has a better one.
func (l *Layout) deriveSpelledTime(spelling string, zone *time.Location) {
	if l.find(spelledTime) == nil || l.find("msec") != nil || l.find("time_local") != nil || !isWholeTime(spelling) {
		return
	}
	l.derive("time", from(l.hide(spelledTime), func(r *Record, text []byte, whole span) span {
		t, err := time.ParseInLocation(spelling, string(text), cmp.Or(zone, time.UTC))
		if err != nil {
			return whole // Converting it will say what is wrong.
		}
		return r.made(t.UTC().AppendFormat(r.room(), time.RFC3339Nano))
	}))
}

var (
	strftimeCode = regexp.MustCompile(`%.`)
	goTimeParts  = map[string]string{
		"%a": "Mon", "%A": "Monday", "%b": "Jan", "%B": "January", "%d": "02", "%D": "01/02/06", "%e": "_2", "%F": "2006-01-02",
		"%h": "Jan", "%H": "15", "%I": "03", "%j": "002", "%m": "01", "%M": "04", "%p": "PM", "%R": "15:04", "%S": "05",
		"%T": "15:04:05", "%X": "15:04:05", "%y": "06", "%Y": "2006", "%z": "-0700", "%Z": "MST", "%%": "%",
		"msec_frac": "000", "usec_frac": "000000",
	}
	sampleTime = time.Date(2026, time.May, 11, 13, 14, 0, 0, time.UTC) // Its names are the shortest.
)

// goTimeLayout translates a time's format in strftime's codes.
func goTimeLayout(strftime string) (layout string, err error) {
	if part, known := goTimeParts[strftime]; known {
		return part, nil
	}
	layout = strftimeCode.ReplaceAllStringFunc(strftime, func(code string) string {
		if goTimeParts[code] == "" {
			err = fmt.Errorf("the time code %s cannot be read; log the time in the server's usual way, or as Unix time", code)
		}
		return goTimeParts[code]
	})
	return layout, err
}

func shortestTime(layout string) int { return len(sampleTime.Format(layout)) - 1 }

// isWholeTime reports whether layout tells an instant. A zone's abbreviation does not: most name several zones.
func isWholeTime(layout string) bool {
	t, err := time.Parse(layout, sampleTime.Format(layout))
	return err == nil && t.Equal(sampleTime) && (!strings.Contains(layout, "MST") || strings.Contains(layout, "-0700"))
}
