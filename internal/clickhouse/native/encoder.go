// Package native encodes tuple columns in ClickHouse's Native format.
//
// Encoding is also the check: a value that does not fit is reported, and never wrapped or clamped.
package native

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // A container may have no zone files.

	"github.com/downspout-go/downspout/internal/clickhouse/sqltext"
	"github.com/downspout-go/downspout/tuple"
)

// Reject is told of each value that does not fit. What was encoded must then not be sent.
type Reject = func(row int, reason error)

// An Encoder gathers the values of one column of a block. It is for one goroutine.
type Encoder struct {
	// Field is the type of the values that Add takes.
	Field tuple.Type
	// Nullable says that the column stores nulls. Others store the zero of their type.
	Nullable bool
	// Wire is the type that the values are sent as. It differs from the column's only in ways that the server ignores.
	Wire string
	// Days says that the column, or each item of an Array, holds a date. It stores the day that a time has in UTC.
	Days bool
	// Zone is the zone that the type gives its times, or nil.
	Zone *time.Location

	prefix   []byte                 // comes before the data of the outermost column
	blank    func(text []byte) bool // if set, the text that stands for null
	takesAll bool                   // there is nothing to check
	body
}

type body interface {
	// Add encodes values, and may borrow them until Reset.
	Add(values *tuple.Column, reject Reject)
	// Reset empties the encoder, and keeps its buffers.
	Reset()
	write(w *Writer)
}

// New returns an encoder for a type as the server spells it. A null time that the column cannot store is
// rejected, unless the caller fills it in by other means.
func New(columnType string, nullsFilled bool) (*Encoder, error) {
	if columnType == "LowCardinality(String)" {
		return newDictionary(), nil
	}
	return parse(columnType, nullsFilled)
}

// Check rejects the values that do not fit, and keeps nothing.
func (e *Encoder) Check(values *tuple.Column, reject Reject) {
	if !e.takesAll {
		e.Add(values, reject)
		e.Reset()
	}
}

// Nulls returns which values are null to this column. Rows past its end are not.
func (e *Encoder) Nulls(values *tuple.Column) []bool {
	if e.blank == nil {
		return values.Nulls()
	}
	nulls := make([]bool, values.Len())
	for row := range nulls {
		nulls[row] = values.IsNull(row) || e.blank(values.Bytes(row))
	}
	return nulls
}

type parser func(name string, nullsFilled bool) (*Encoder, error)

func parse(name string, nullsFilled bool) (*Encoder, error) {
	return parseWith(parse, name, nullsFilled)
}

// parseWith leaves the types inside a type to inner.
func parseWith(inner parser, name string, nullsFilled bool) (*Encoder, error) {
	family, args := sqltext.Call(name)
	switch family {
	case "LowCardinality", "SimpleAggregateFunction":
		if len(args) > 0 {
			return inner(args[len(args)-1], nullsFilled)
		}
	case "Nullable", "Array", "Map", "Tuple":
		if len(args) > 0 {
			return parseNested(inner, family, args)
		}
	default:
		if encoder := parseScalar(name, family, args, nullsFilled); encoder != nil {
			encoder.Wire = name
			encoder.Days = family == "Date" || family == "Date32"
			if last := len(args) - 1; encoder.Field == tuple.Time && last >= 0 && strings.HasPrefix(args[last], "'") {
				zone, _ := sqltext.Word(args[last], " ")
				encoder.Zone, _ = time.LoadLocation(zone) // The server has its names from the same database.
			}
			return encoder, nil
		}
	}
	return nil, fmt.Errorf("the type %s is not supported", name)
}

func parseScalar(name, family string, args []string, nullsFilled bool) *Encoder {
	number := func(i, lowest, highest int) (n int) {
		if i < len(args) {
			n, _ = strconv.Atoi(args[i]) // The server prints a number in this range.
		}
		return min(max(n, lowest), highest)
	}
	switch family {
	case "UInt8":
		return integers[uint8](name, tuple.Uint)
	case "UInt16":
		return integers[uint16](name, tuple.Uint)
	case "UInt32":
		return integers[uint32](name, tuple.Uint)
	case "UInt64":
		return words(tuple.Uint)
	case "Int8":
		return integers[int8](name, tuple.Int)
	case "Int16":
		return integers[int16](name, tuple.Int)
	case "Int32":
		return integers[int32](name, tuple.Int)
	case "Int64":
		return words(tuple.Int)
	case "Int128", "UInt128":
		return wideIntegers(name, 16, strings.HasPrefix(name, "Int"))
	case "Int256", "UInt256":
		return wideIntegers(name, 32, strings.HasPrefix(name, "Int"))
	case "Bool":
		return integers[uint8](name, tuple.Bool)
	case "Float32":
		return newFixed(tuple.Float, encodeFloats[uint32])
	case "BFloat16":
		return newFixed(tuple.Float, encodeFloats[uint16])
	case "Float64":
		return words(tuple.Float)
	case "Decimal":
		return decimals(name, number(0, 1, 76), number(1, 0, 76))
	case "Date":
		return times[uint16](name, day, 0, math.MaxUint16, nullsFilled)
	case "Date32":
		return times[int32](name, day, year1900/day, math.MaxInt32, nullsFilled)
	case "DateTime":
		return times[uint32](name, second, 0, math.MaxUint32, nullsFilled)
	case "DateTime64":
		unit := second / int64(math.Pow10(number(0, 0, 9)))
		return times[int64](name, unit, year1900/unit, math.MaxInt64, nullsFilled)
	case "IPv4":
		return newFixed(tuple.IP, encodeIPv4)
	case "IPv6":
		return newFixed(tuple.IP, func(dst [][16]byte, values *tuple.Column, _ Reject) { copy(dst, values.Addrs()) })
	case "String":
		return &Encoder{Field: tuple.String, body: new(texts)}
	case "FixedString":
		return fixedStrings(name, number(0, 1, 1<<24))
	case "UUID":
		return spelt(16, isBlank, encodeUUID)
	case "Enum8":
		return enums(1, args)
	case "Enum16":
		return enums(2, args)
	case "JSON":
		return newObjects()
	}
	return nil
}
