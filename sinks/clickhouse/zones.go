package clickhouse

import (
	"cmp"
	"time"

	"github.com/downspout-go/downspout/internal/clickhouse/native"
	"github.com/downspout-go/downspout/tuple"
)

// A maker works out a column's values from the input's rows: see batching.Column.Make.
type maker = func(in *tuple.Frame, reject native.Reject) *tuple.Column

// zoneOf returns the zone of a column that holds times: its own, or else the server's. For others it is nil.
func (t *table) zoneOf(encoder *native.Encoder) *time.Location {
	if encoder.Field.Item() != tuple.Time {
		return nil
	}
	server, _ := time.LoadLocation(t.Zone) // The server has its names from the same database.
	return cmp.Or(encoder.Zone, server, time.UTC)
}

// localTimes returns the maker of a column whose values depend on a zone, or nil if they do not. It reads
// text in that zone, and moves a time that is stored as a date to where UTC has the same date. That is done
// before a batch is saved, so that its rows fall into the same partitions whenever it is sent.
func (t *table) localTimes(encoder *native.Encoder, input *tuple.Schema, source int) maker {
	field, zone := input.Fields()[source], t.zoneOf(encoder)
	isTime := field.Type.Item() == tuple.Time
	switch {
	case zone == nil, isTime && !encoder.Days:
		return nil
	case isTime:
		zone = cmp.Or(field.Zone, input.Zone(), zone)
	default:
		zone = cmp.Or(field.Zone, zone)
	}
	if zone == time.UTC {
		return nil
	}
	var converter tuple.Converter
	spare := tuple.NewColumn(tuple.Field{Type: encoder.Field, Zone: zone})
	dates := tuple.NewColumn(tuple.Field{Type: encoder.Field})
	return func(in *tuple.Frame, reject native.Reject) *tuple.Column {
		times := converter.ConvertAll(spare, in.Column(source), reject)
		if !encoder.Days {
			return times
		}
		dates.Truncate(0)
		appendLocal(dates, times, 0, times.Len(), zone)
		return dates
	}
}

// appendLocal appends some rows of a column of times, or of lists of them, each moved by the zone's offset.
func appendLocal(dst, times *tuple.Column, from, to int, zone *time.Location) {
	for row := from; row < to; row++ {
		switch {
		case times.IsNull(row):
			dst.AppendNull()
		case times.Type().IsList():
			first, end := times.Span(row)
			appendLocal(dst.Items(), times.Items(), first, end, zone)
			dst.EndList()
		default:
			_, offset := times.Time(row).In(zone).Zone()
			dst.AppendInt(times.Ints()[row] + int64(offset)*int64(time.Second))
		}
	}
}
