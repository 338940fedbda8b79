package expression

import (
	"cmp"
	"fmt"
	"math"
	"net/netip"
	"strings"
	"unsafe"

	"github.com/downspout-go/downspout/tuple"
)

// A value is small enough to travel in registers. Its text and items last until the next row.
type value struct {
	text string     // a String, JSON, or the 16 bytes of an IP
	word uint64     // a number, Bool or Time, or where a list's items are
	kind tuple.Type // tuple.Any for null
}

var null value

func ofInt(n int64) value     { return value{word: uint64(n), kind: tuple.Int} }
func ofFloat(x float64) value { return value{word: math.Float64bits(x), kind: tuple.Float} }
func ofText(s string) value   { return value{text: s, kind: tuple.String} }

func ofBool(b bool) value {
	if b {
		return value{word: 1, kind: tuple.Bool}
	}
	return value{kind: tuple.Bool}
}

func (v value) isNull() bool { return v.kind == tuple.Any }
func (v value) isTrue() bool { return v.word != 0 }
func (v value) int() int64   { return int64(v.word) }

func (v value) float() float64 {
	switch v.kind {
	case tuple.Int:
		return float64(v.int())
	case tuple.Uint:
		return float64(v.word)
	default:
		return math.Float64frombits(v.word)
	}
}

func (v value) bytes() []byte    { return unsafe.Slice(unsafe.StringData(v.text), len(v.text)) }
func (v value) addr() netip.Addr { return netip.AddrFrom16([16]byte(v.bytes())).Unmap() }

func borrow(text []byte) string { return unsafe.String(unsafe.SliceData(text), len(text)) }

// compare orders two values of one type, or two numbers. Neither is null.
func compare(a, b value) int {
	switch {
	case a.kind == tuple.Float || b.kind == tuple.Float:
		return cmp.Compare(a.float(), b.float())
	case a.kind == tuple.String || a.kind == tuple.IP:
		return strings.Compare(a.text, b.text)
	case a.kind == tuple.Uint && a.int() < 0 && (b.kind != tuple.Uint || b.int() >= 0):
		return 1
	case b.kind == tuple.Uint && b.int() < 0 && (a.kind != tuple.Uint || a.int() >= 0):
		return -1
	default:
		return cmp.Compare(a.int(), b.int())
	}
}

// A machine is what a program's closures share while they work on one row.
type machine struct {
	columns []*tuple.Column
	row     int
	err     error // the row's first failure

	text      []byte
	items     []value
	constants int // how many of items outlast the row
	converter tuple.Converter
}

func (m *machine) begin(columns []*tuple.Column, row int) {
	m.columns, m.row, m.err = columns, row, nil
	m.text, m.items = m.text[:0], m.items[:m.constants]
}

// fail makes a dead letter of the row.
func (m *machine) fail(format string, args ...any) value {
	if m.err == nil {
		m.err = fmt.Errorf(format, args...)
	}
	return null
}

// made returns what was appended to m.text, given the slice that appending returned.
func (m *machine) made(grown []byte) value {
	start := len(m.text)
	m.text = grown
	return ofText(borrow(grown[start:]))
}

func (m *machine) ofAddr(addr netip.Addr) value {
	mapped := addr.As16()
	return value{text: m.made(append(m.text, mapped[:]...)).text, kind: tuple.IP}
}

// listFrom returns the list of the items that were appended since there were start of them.
func (m *machine) listFrom(start int) value {
	return value{word: uint64(start)<<32 | uint64(len(m.items)), kind: tuple.ListOf(tuple.Any)}
}

func (m *machine) ofList(items []value) value {
	start := len(m.items)
	m.items = append(m.items, items...)
	return m.listFrom(start)
}

// list returns a list's items. A null has none.
func (m *machine) list(v value) []value { return m.items[v.word>>32 : uint32(v.word)] }

func (m *machine) load(column *tuple.Column, row int) value {
	if column.IsNull(row) {
		return null
	}
	switch kind := column.Type(); kind {
	case tuple.Int, tuple.Uint, tuple.Float, tuple.Bool, tuple.Time:
		return value{word: column.Uints()[row], kind: kind}
	case tuple.String, tuple.JSON:
		return value{text: borrow(column.Bytes(row)), kind: kind}
	case tuple.IP:
		return value{text: borrow(column.Addrs()[row][:]), kind: kind}
	default:
		start := len(m.items)
		for i, end := column.Span(row); i < end; i++ {
			m.items = append(m.items, m.load(column.Items(), i))
		}
		return m.listFrom(start)
	}
}

func (m *machine) write(dst *tuple.Column, v value) {
	switch {
	case v.isNull():
		dst.AppendNull()
	case v.kind == tuple.String, v.kind == tuple.JSON:
		dst.AppendString(v.text)
	case v.kind == tuple.IP:
		dst.AppendAddr(v.addr())
	case v.kind.IsList():
		for _, item := range m.list(v) {
			m.write(dst.Items(), item)
		}
		dst.EndList()
	default:
		dst.AppendUint(v.word)
	}
}
