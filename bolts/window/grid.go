package window

import (
	"time"

	"github.com/downspout-go/downspout/bolts/internal/keyed"
)

// A grid cuts time, in Unix nanoseconds, into numbered panes.
type grid interface {
	// pane returns the number of the pane that a time is in.
	pane(time int64) int64
	// start returns the first instant of a pane, which is also the end of the one before it.
	start(pane int64) int64
}

// An even grid has panes of one length, counted from the Unix epoch.
type even int64

func (g even) pane(time int64) int64  { return keyed.FloorDiv(time, int64(g)) }
func (g even) start(pane int64) int64 { return pane * int64(g) }

// A calendar has panes of days, weeks or months in a zone. Days and months are counted from 1 January 1970,
// and weeks from the Monday before it.
type calendar struct {
	length
	zone   *time.Location
	starts map[int64]int64
}

const (
	secondsPerDay = 24 * 60 * 60
	// epochWeekday is how many days 1 January 1970 was past a Monday.
	epochWeekday = 3
	maxStarts    = 4096
)

func (c *calendar) pane(t int64) int64 {
	utc := time.Unix(0, t).UTC()
	units := keyed.FloorDiv(utc.Unix(), secondsPerDay)
	switch c.unit {
	case week:
		units = keyed.FloorDiv(units+epochWeekday, 7)
	case month:
		units = int64(utc.Year()-1970)*12 + int64(utc.Month()-1)
	}
	// The date in the zone is at most a day from that in UTC.
	pane := keyed.FloorDiv(units, c.count)
	for t < c.start(pane) {
		pane--
	}
	for t >= c.start(pane+1) {
		pane++
	}
	return pane
}

func (c *calendar) start(pane int64) int64 {
	if start, known := c.starts[pane]; known {
		return start
	}
	var months, days int
	switch units := int(pane * c.count); c.unit {
	case week:
		days = 7*units - epochWeekday
	case month:
		months = units
	default:
		days = units
	}
	if len(c.starts) == maxStarts {
		clear(c.starts)
	}
	c.starts[pane] = firstInstant(time.Unix(0, 0).UTC().AddDate(0, months, days), c.zone).UnixNano()
	return c.starts[pane]
}

// firstInstant returns when the zone's clocks first show the date, which is given as midnight in UTC.
// Where they change at midnight, time.Date may answer with the day before, or with the second midnight of two.
func firstInstant(date time.Time, zone *time.Location) time.Time {
	t := date.Add(-24 * time.Hour).In(zone)
	for {
		_, offset := t.Zone()
		midnight := date.Add(-time.Duration(offset) * time.Second)
		_, change := t.ZoneBounds()
		switch {
		case midnight.Before(t): // The clocks have jumped over it.
			return t
		case !change.After(t) || midnight.Before(change):
			return midnight
		}
		t = change
	}
}
