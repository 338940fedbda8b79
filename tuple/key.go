package tuple

import "encoding/binary"

// A key is its fields end to end, and is saved with keyed state. A field is one of these:
//
//	0                      a null
//	text length+1:byte     text of under 254 bytes
//	text length:uint32 255 longer text, with its length little-endian
//
// The length follows the text so that the text can be written first. A key is therefore read from its end.
const (
	nullInKey = 0
	longInKey = 255
)

// AppendKey appends to dst the bytes that identify the listed fields' values in row. Values with the same
// text have the same key, so 7 and "7" meet in one task.
func (f *Frame) AppendKey(dst []byte, row int, fields []int) []byte {
	for _, i := range fields {
		column, start := f.columns[i], len(dst)
		if column.IsNull(row) {
			dst = append(dst, nullInKey)
			continue
		}
		dst = column.AppendText(dst, row)
		if size := len(dst) - start; size+1 < longInKey {
			dst = append(dst, byte(size+1))
		} else {
			dst = append(binary.LittleEndian.AppendUint32(dst, uint32(size)), longInKey)
		}
	}
	return dst
}

// CutKey takes the last field off a key that [Frame.AppendKey] made. The text of a null is nil.
func CutKey(key []byte) (rest, text []byte) {
	end := len(key) - 1
	size := int(key[end]) - 1
	switch key[end] {
	case nullInKey:
		return key[:end], nil
	case longInKey:
		end -= 4
		size = int(binary.LittleEndian.Uint32(key[end:]))
	}
	return key[:end-size], key[end-size : end]
}
