package window

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // A container may have no zone files.

	"github.com/downspout-go/downspout/bolts/internal/keyed"
	"github.com/downspout-go/downspout/option"
)

// A spacing says where the windows with a size lie. Time is cut into panes of one slide, and a window is a
// run of them.
type spacing struct {
	size, slide length
	zone        *time.Location
	panes       int64 // in one window: 1 if it tumbles, and 0 if the bolt has no size
}

// A length is a number of one unit.
type length struct {
	count int64
	unit  unit
}

// A unit is known by the longest that it can be.
type unit time.Duration

const (
	nanosecond = unit(time.Nanosecond)
	day        = unit(25 * time.Hour)
	week       = unit((7*24 + 1) * time.Hour)
	month      = unit((31*24 + 1) * time.Hour)
)

var (
	calendarLength = regexp.MustCompile(`^(\d{1,4})(d|days?|w|weeks?|mo|months?)$`)
	calendarUnits  = map[byte]unit{'d': day, 'w': week, 'm': month}
)

// readLength takes a length from whichever of its two Go fields is set.
func readLength(key string, fixed time.Duration, text string) (length, error) {
	spelt := strings.ToLower(strings.ReplaceAll(text, " ", ""))
	l := length{int64(fixed), nanosecond}
	switch found := calendarLength.FindStringSubmatch(spelt); {
	case text != "" && fixed != 0:
		return l, option.Errorf(key, "is set both as a duration and as a period; remove one")
	case found != nil:
		count, _ := strconv.ParseInt(found[1], 10, 64) // The pattern has checked it.
		l = length{count, calendarUnits[found[2][0]]}
	case text != "":
		parsed, err := time.ParseDuration(spelt)
		if err != nil {
			return l, option.Errorf(key, "%q is not a length of time; write it with a unit, such as 30s, 5m, 1h, 1d, 1w or 1mo", text)
		}
		l.count = int64(parsed)
	}
	switch {
	case l.count < 0:
		return l, option.Errorf(key, "must not be negative")
	case l.unit == nanosecond:
		return l, keyed.CheckSpans(keyed.Span{Key: key, Length: time.Duration(l.count)})
	case l.count > 36*int64(month)/int64(l.unit):
		return l, option.Errorf(key, "must be at most three years")
	}
	return l, nil
}

// in returns the length in a smaller unit if it is a fixed number of those, and otherwise as it is.
func (l length) in(smaller unit, zone *time.Location) length {
	if l.unit == week && (smaller == day || smaller == nanosecond) {
		l = length{7 * l.count, day}
	}
	if l.unit == day && smaller == nanosecond && zone == time.UTC {
		l = length{l.count * int64(24*time.Hour), nanosecond}
	}
	return l
}

func (l length) longest() int64 { return l.count * int64(l.unit) }

func (l length) String() string {
	if l.unit == nanosecond {
		return time.Duration(l.count).String()
	}
	return fmt.Sprint(l.count, map[unit]string{day: "d", week: "w", month: "mo"}[l.unit])
}

func newSpacing(b *Bolt) (s spacing, err error) {
	if s.size, err = readLength("size", b.Size, b.Period); err != nil {
		return s, err
	}
	if s.slide, err = readLength("slide", b.Slide, b.SlidePeriod); err != nil {
		return s, err
	}
	if s.zone, err = time.LoadLocation(cmp.Or(b.Zone, "UTC")); err != nil || b.Zone == "Local" {
		return s, option.Errorf("zone", "there is no zone %q; write a name such as UTC or Europe/Berlin", b.Zone)
	}
	if s.slide.count == 0 {
		s.slide = s.size
	}
	if s.zone != time.UTC && (s.size.unit == nanosecond || s.slide.unit == nanosecond) {
		return s, option.Errorf("zone", "is for a size and slide in days, weeks or months, as in size: 1d")
	}
	if s.slide.count == 0 {
		return s, nil
	}
	if s.slide.unit == day {
		s.slide = s.slide.in(nanosecond, s.zone) // In UTC, 1d and 24h give the same windows, and the same state.
	}
	s.size = s.size.in(s.slide.unit, s.zone)
	if s.size.count == 0 || s.size.unit != s.slide.unit || s.size.count%s.slide.count != 0 {
		return s, option.Errorf("slide", "needs a size that is a multiple of it, as in size: 5m and slide: 1m")
	}
	s.panes = s.size.count / s.slide.count
	if s.panes > maxOverlap {
		return s, option.Errorf("slide", "would put each tuple in over %d windows; make it longer", maxOverlap)
	}
	return s, nil
}

// String is part of the layout of saved state.
func (s spacing) String() string {
	text := fmt.Sprint("windows of ", s.size)
	if s.panes > 1 {
		text += fmt.Sprint(" every ", s.slide)
	}
	if s.zone != time.UTC {
		text += fmt.Sprint(" at ", s.zone)
	}
	return text
}

// newGrid returns the panes, for use by one task.
func (s spacing) newGrid() grid {
	if s.slide.unit == nanosecond {
		return even(s.slide.count)
	}
	return &calendar{length: s.slide, zone: s.zone, starts: map[int64]int64{}}
}
