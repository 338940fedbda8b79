package expression

import (
	"cmp"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // A container may have no zone files.

	"github.com/downspout-go/downspout/tuple"
)

// methods are those of a time, under Go's names as in Expr. The time is their first argument.
var methods = map[string]function{
	"In":     {"zone", inZone},
	"Format": {"layout", words(formatTime)},

	"AddDate": {"years, months, days", addDate},

	"Year":      timePart(time.Time.Year),
	"Month":     timePart(time.Time.Month),
	"Day":       timePart(time.Time.Day),
	"Hour":      timePart(time.Time.Hour),
	"Minute":    timePart(time.Time.Minute),
	"Second":    timePart(time.Time.Second),
	"Weekday":   timePart(time.Time.Weekday),
	"YearDay":   timePart(time.Time.YearDay),
	"Unix":      timePart(time.Time.Unix),
	"UnixMilli": timePart(time.Time.UnixMilli),
}

// timeAnd is apply's types for a time and further operands of one type.
func timeAnd(rest tuple.Type) []tuple.Type { return []tuple.Type{tuple.Time, rest} }

// local returns a value of the operand as the clocks in its zone show it.
func (o operand) local(v value) time.Time { return time.Unix(0, v.int()).In(cmp.Or(o.zone, time.UTC)) }

// ofTime fails for a time that a column cannot hold.
func (m *machine) ofTime(t time.Time) value {
	if t.Before(time.Unix(0, math.MinInt64)) || t.After(time.Unix(0, math.MaxInt64)) {
		return m.fail("the year %d is out of range: times run from 1678 to 2261", t.Year())
	}
	return value{word: uint64(t.UnixNano()), kind: tuple.Time}
}

func (c *compiler) zone(o operand) *time.Location {
	name := c.fixed(o, tuple.String).text
	zone, err := time.LoadLocation(strings.Clone(name))
	if err != nil || name == "Local" {
		c.refuse("there is no zone %q; write a name such as UTC or Europe/Berlin", name)
		return time.UTC
	}
	return zone
}

// sharedZone returns the zone of a time that is one of two others.
func (c *compiler) sharedZone(a, b operand) *time.Location {
	if a.typ == tuple.Time && b.typ == tuple.Time && a.zone.String() != b.zone.String() {
		c.refuse("`%s` and `%s` are in different zones; put .In(zone) after the whole", a.source, b.source)
	}
	return cmp.Or(a.zone, b.zone)
}

// timezone only checks a name, since In and date take the name itself.
func timezone(c *compiler, args []operand) operand {
	return literal(ofText(c.zone(args[0]).String()))
}

func inZone(c *compiler, args []operand) operand {
	o := c.as(args[0], tuple.Time)
	o.zone = c.zone(args[1])
	return o
}

func timePart[Part ~int | ~int64](part func(time.Time) Part) function {
	return function{"", func(c *compiler, args []operand) operand {
		return c.apply(tuple.Int, args, timeAnd(tuple.Any), func(a []value) value { return ofInt(int64(part(args[0].local(a[0])))) })
	}}
}

// layout refuses one in another notation, which Go would take for plain text.
func (c *compiler) layout(o operand) string {
	layout := c.fixed(o, tuple.String).text
	if strings.Contains(layout, "%") || strings.Contains(strings.ToLower(layout), "yy") || time.Unix(0, 0).UTC().Format(layout) == layout {
		c.refuse(`a layout is how you would write 2 January 2006 at 15:04:05 -0700, as in "2006-01-02 15:04"`)
	}
	return layout
}

func formatTime(c *compiler, args []operand) operand {
	m, layout := c.machine, c.layout(args[1])
	return c.apply(tuple.String, args, timeAnd(tuple.String), func(a []value) value {
		return m.made(args[0].local(a[0]).AppendFormat(m.text, layout))
	})
}

func addDate(c *compiler, args []operand) operand {
	m := c.machine
	o := c.apply(tuple.Time, args, timeAnd(tuple.Int), func(a []value) value {
		for _, count := range a[1:] {
			if math.Abs(count.float()) > 1e6 { // AddDate would wrap.
				return m.fail("AddDate: %d is out of range", count.int())
			}
		}
		return m.ofTime(args[0].local(a[0]).AddDate(int(a[1].int()), int(a[2].int()), int(a[3].int())))
	})
	o.zone = args[0].zone
	return o
}

func date(c *compiler, args []operand) operand {
	if len(args) == 1 {
		return c.cast(args[0], tuple.Time)
	}
	m, layout, zone := c.machine, c.layout(args[1]), time.UTC
	if len(args) > 2 {
		zone = c.zone(args[2])
	}
	o := c.apply(tuple.Time, args[:1], texts, func(a []value) value {
		if a[0].text == "" || a[0].text == "-" {
			return null
		}
		t, err := time.ParseInLocation(layout, a[0].text, zone)
		if err != nil {
			return m.fail("%s: %s is not a time like %q", args[0].source, tuple.Quote(a[0].bytes()), layout)
		}
		// Go takes an abbreviation that the zone does not have for UTC.
		if name, offset := t.Zone(); offset == 0 && t.Location() != zone && name != "" && name != "UTC" && name != "GMT" {
			return m.fail("%s: the zone %s is not known; name the zone that uses it, as in date(text, layout, \"Europe/Berlin\")",
				args[0].source, tuple.Quote([]byte(name)))
		}
		return m.ofTime(t)
	})
	o.zone = zone
	return o
}

func now(c *compiler, _ []operand) operand {
	m := c.machine
	return operand{typ: tuple.Time, eval: func() value { return m.ofTime(time.Now()) }}
}

var leadingDays = regexp.MustCompile(`^(-?)(\d{1,5})d(.*)$`)

// duration also takes days, of 24 hours each.
func duration(c *compiler, args []operand) operand {
	m := c.machine
	return c.apply(tuple.Float, args, texts, func(a []value) value {
		text := a[0].text
		if found := leadingDays.FindStringSubmatch(text); found != nil {
			days, _ := strconv.Atoi(found[2]) // The pattern has checked it.
			text = found[1] + strconv.Itoa(24*days) + "h" + found[3]
		}
		d, err := time.ParseDuration(text)
		if err != nil {
			return m.fail("%s is not a duration, such as 500ms, 1h30m or 7d", tuple.Quote(a[0].bytes()))
		}
		return ofFloat(d.Seconds())
	})
}
