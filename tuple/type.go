// Package tuple holds the data that flows through a topology.
//
// A [Schema] lists a stream's typed fields. Rows travel in a [Frame], held by [Column]; a [Tuple] is a
// view of one row. Every conversion is checked: a value that does not fit is an error, and is never
// wrapped, clamped or zeroed.
package tuple

import (
	"fmt"
	"slices"
	"strings"

	"github.com/downspout-go/downspout/internal/suggest"
)

// Type is the type of a field. A value of any type may be null.
type Type uint8

// The numbers of these types are part of the saved format.
const (
	Any    Type = iota // no preference; only in a request for a field
	String             // bytes, not necessarily UTF-8
	Int                // int64
	Uint               // uint64
	Float              // float64
	Bool
	Time // nanoseconds since the Unix epoch, so the years 1678 to 2261
	IP   // IPv4 or IPv6
	JSON // the text of a valid JSON value, for objects and nested arrays

	listFlag Type = 0x80
)

var typeNames = []string{"any", "string", "int", "uint", "float", "bool", "time", "ip", "json"}

// ListOf returns the type of lists of item, which must not be a list itself.
func ListOf(item Type) Type { return item | listFlag }

// IsList reports whether values of the type are lists.
func (t Type) IsList() bool { return t&listFlag != 0 }

// Item returns the type of a list's items, or t itself if it is not a list.
func (t Type) Item() Type { return t &^ listFlag }

func (t Type) valid() bool { return t.Item() > Any && t.Item() <= JSON }

// String returns the type's name in a config, such as "int" or "[]string".
func (t Type) String() string {
	if t.IsList() {
		return "[]" + t.Item().String()
	}
	return typeNames[t]
}

// UnmarshalText reads a type's name.
func (t *Type) UnmarshalText(text []byte) error {
	name, isList := strings.CutPrefix(strings.ToLower(string(text)), "[]")
	index := slices.Index(typeNames, name)
	if index <= 0 {
		return fmt.Errorf("unknown type %q; %s", text, suggest.Hint(name, typeNames[1:]))
	}
	if *t = Type(index); isList {
		*t = ListOf(*t)
	}
	return nil
}
