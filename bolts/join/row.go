package join

import (
	"encoding/binary"
	"net/netip"

	"github.com/downspout-go/downspout/tuple"
)

// A tuple that waits is a record's value:
//
//	value  side:uint16 matched:byte {cell}
//	cell   0 for a null, or else its length plus one as a uvarint, and then its bytes
//
// Text is its own bytes, an IP address is 16 bytes, a list is the cells of its items, and anything else
// is the column's 64-bit word. Numbers are little-endian. The group's keyed.FieldsNote says which field each
// cell is.
const (
	matchedAt = 2
	headSize  = 3
)

func sideOf(value []byte) int { return int(binary.LittleEndian.Uint16(value)) }

func appendHead(dst []byte, side int) []byte {
	return append(binary.LittleEndian.AppendUint16(dst, uint16(side)), 0)
}

func appendCell(dst []byte, column *tuple.Column, row int) []byte {
	switch t := column.Type(); {
	case column.IsNull(row):
		return append(dst, 0)
	case t == tuple.String || t == tuple.JSON:
		return appendBytes(dst, column.Bytes(row))
	case t == tuple.IP:
		return appendBytes(dst, column.Addrs()[row][:])
	case t.IsList():
		var items []byte
		for from, to := column.Span(row); from < to; from++ {
			items = appendCell(items, column.Items(), from)
		}
		return appendBytes(dst, items)
	default:
		return appendWord(dst, column.Uints()[row])
	}
}

func appendWord(dst []byte, word uint64) []byte {
	return binary.LittleEndian.AppendUint64(append(dst, 8+1), word)
}

func appendBytes(dst, bytes []byte) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(bytes)+1)), bytes...)
}

// cutCell returns the bytes of the first cell, which are nil for a null.
func cutCell(cells []byte) (cell, rest []byte) {
	size, start := uint64(cells[0]), 1
	if size == 0 {
		return nil, cells[1:]
	}
	if size >= 0x80 {
		size, start = binary.Uvarint(cells)
	}
	end := start + int(size) - 1
	return cells[start:end], cells[end:]
}

func splitCells(cells [][]byte, value []byte) [][]byte {
	for rest := value[headSize:]; len(rest) > 0; {
		var cell []byte
		cell, rest = cutCell(rest)
		cells = append(cells, cell)
	}
	return cells
}

func readCell(column *tuple.Column, cell []byte) {
	switch t := column.Type(); {
	case cell == nil:
		column.AppendNull()
	case t == tuple.String || t == tuple.JSON:
		column.AppendBytes(cell)
	case t == tuple.IP:
		column.AppendAddr(netip.AddrFrom16([16]byte(cell)))
	case t.IsList():
		for items := cell; len(items) > 0; {
			cell, items = cutCell(items)
			readCell(column.Items(), cell)
		}
		column.EndList()
	default:
		column.AppendUint(binary.LittleEndian.Uint64(cell))
	}
}
