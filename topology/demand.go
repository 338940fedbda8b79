package topology

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/downspout-go/downspout/tuple"
)

// A Demand is the fields that are used of a stream. Others are never converted or copied.
type Demand struct {
	// Fields are asked for by name, each with the type that it is used as, or tuple.Any. Asking does not
	// make a field exist or have that type: the one who asks checks its input in Declare.
	Fields []tuple.Field
	// Rest asks for every other field that is not a fact about the source.
	Rest bool
	// Facts asks for every fact about the source.
	Facts bool
}

// Wants reports whether a field is asked for.
func (d Demand) Wants(field tuple.Field) bool {
	return d.index(field.Name) >= 0 || d.Facts && field.IsFact() || d.Rest && !field.IsFact()
}

// Type returns the type that the named field is used as, or tuple.Any.
func (d Demand) Type(name string) tuple.Type {
	if i := d.index(name); i >= 0 {
		return d.Fields[i].Type
	}
	return tuple.Any
}

// Zone returns the zone in which the named field's user would read a time that has none, or nil.
func (d Demand) Zone(name string) *time.Location {
	if i := d.index(name); i >= 0 {
		return d.Fields[i].Zone
	}
	return nil
}

// With returns the demand for both d's fields and the named ones.
func (d Demand) With(names ...string) Demand {
	var named Demand
	for _, name := range names {
		named.Fields = append(named.Fields, tuple.Field{Name: name})
	}
	return d.Union(named)
}

// Union returns what either demand asks for. A field that is used as two types is asked for as text,
// which converts to both. Of two zones, the first counts.
func (d Demand) Union(other Demand) Demand {
	union := Demand{Fields: slices.Clone(d.Fields), Rest: d.Rest || other.Rest, Facts: d.Facts || other.Facts}
	for _, field := range other.Fields {
		i := union.index(field.Name)
		if i < 0 {
			union.Fields = append(union.Fields, field)
			continue
		}
		union.Fields[i].Zone = cmp.Or(union.Fields[i].Zone, field.Zone)
		switch {
		case union.Fields[i].Type == tuple.Any:
			union.Fields[i].Type = field.Type
		case field.Type != tuple.Any && field.Type != union.Fields[i].Type:
			union.Fields[i].Type = tuple.String
		}
	}
	return union
}

func (d Demand) index(name string) int {
	return slices.IndexFunc(d.Fields, func(field tuple.Field) bool { return field.Name == name })
}

// A Needer is a Bolt that says which fields it uses. Other bolts get them all.
type Needer interface {
	// Needs is called from the sinks towards the spouts, before Declare. Unless the inquiry is offline it
	// may ask a server, but changes nothing there. After a [Temporary] error it is called again.
	Needs(ctx context.Context, inquiry Inquiry) (Demand, error)
}

// An Inquiry is what a Needer knows.
type Inquiry struct {
	// Wanted is what the bolt's subscribers use of its streams.
	Wanted Demand
	// WantedOf returns what they use of one stream.
	WantedOf func(stream string) Demand
	Offline  bool
	Log      *slog.Logger
}
