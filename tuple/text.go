package tuple

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/bits"
	"strconv"
	"time"
	"unicode/utf8"
)

// AppendText appends the value in row to dst as text: times in RFC 3339 UTC, lists as JSON, null as nothing.
func (c *Column) AppendText(dst []byte, row int) []byte {
	if c.IsNull(row) {
		return dst
	}
	switch c.field.Type {
	case String, JSON:
		return append(dst, c.Bytes(row)...)
	case Int:
		return strconv.AppendInt(dst, c.Ints()[row], 10)
	case Uint:
		return strconv.AppendUint(dst, c.words[row], 10)
	case Float:
		value, format := c.Floats()[row], byte('f')
		if size := math.Abs(value); size >= 1e21 || size < 1e-9 && size > 0 {
			format = 'e'
		}
		return strconv.AppendFloat(dst, value, format, -1, 64)
	case Bool:
		return strconv.AppendBool(dst, c.Bool(row))
	case Time:
		return c.Time(row).AppendFormat(dst, time.RFC3339Nano)
	case IP:
		return c.Addr(row).AppendTo(dst)
	default:
		return c.AppendJSON(dst, row)
	}
}

// AppendJSON appends the value in row to dst as JSON, on one line.
func (c *Column) AppendJSON(dst []byte, row int) []byte {
	switch t := c.field.Type; {
	case c.IsNull(row):
		return append(dst, "null"...)
	case t == String:
		return AppendQuoted(dst, c.Bytes(row))
	case t == JSON:
		return appendOneLine(dst, c.Bytes(row))
	case t == Time, t == IP, t == Float && math.IsNaN(c.Floats()[row]*0):
		return append(c.AppendText(append(dst, '"'), row), '"')
	case t.IsList():
		dst = append(dst, '[')
		from, to := c.Span(row)
		for i := from; i < to; i++ {
			if i > from {
				dst = append(dst, ',')
			}
			dst = c.items.AppendJSON(dst, i)
		}
		return append(dst, ']')
	default:
		return c.AppendText(dst, row)
	}
}

// AppendJSON appends the tuple to dst as a JSON object, on one line. The keys in ExtraField become its own.
func (t Tuple) AppendJSON(dst []byte) []byte {
	dst = append(dst, '{')
	for _, column := range t.frame.columns {
		if column.field.Name == ExtraField && column.field.Type == JSON {
			if members, isObject := objectMembers(column.Bytes(t.row)); isObject {
				if len(members) > 0 {
					dst = append(appendOneLine(dst, members), ',')
				}
				continue
			}
		}
		dst = append(AppendQuoted(dst, []byte(column.field.Name)), ':')
		dst = append(column.AppendJSON(dst, t.row), ',')
	}
	return append(bytes.TrimSuffix(dst, []byte(",")), '}')
}

// objectMembers returns what is between the braces of a JSON object. A null column value has no members.
func objectMembers(value []byte) (members []byte, isObject bool) {
	if value = bytes.TrimSpace(value); len(value) == 0 {
		return nil, true
	}
	if value[0] != '{' {
		return nil, false
	}
	return bytes.TrimSpace(value[1 : len(value)-1]), true
}

// appendOneLine appends valid JSON without its line breaks, which there are only ever spacing.
func appendOneLine(dst, value []byte) []byte {
	for _, b := range value {
		if b != '\n' && b != '\r' {
			dst = append(dst, b)
		}
	}
	return dst
}

// AppendQuoted appends text to dst as a JSON string. JSON cannot hold a byte that is not UTF-8, so such a
// byte is spelt out as web servers log it, \xE9, instead of being lost to a replacement character.
func AppendQuoted(dst, text []byte) []byte {
	const hex = "0123456789ABCDEF"
	dst = append(dst, '"')
	plain := 0
	for i := 0; i < len(text); i++ {
		if i += plainLength(text[i:]); i == len(text) {
			break
		}
		b := text[i]
		if _, size := utf8.DecodeRune(text[i:]); size > 1 {
			i += size - 1
			continue
		}
		dst, plain = append(dst, text[plain:i]...), i+1
		switch {
		case b == '"' || b == '\\':
			dst = append(dst, '\\', b)
		case b == '\n':
			dst = append(dst, `\n`...)
		case b == '\t':
			dst = append(dst, `\t`...)
		case b < utf8.RuneSelf:
			dst = append(dst, '\\', 'u', '0', '0', hex[b>>4], hex[b&15])
		default:
			dst = append(dst, '\\', '\\', 'x', hex[b>>4], hex[b&15])
		}
	}
	return append(append(dst, text[plain:]...), '"')
}

// plainLength returns how many bytes text starts with that are ASCII and need no escape in JSON.
func plainLength(text []byte) (length int) {
	const each, tops = 0x0101010101010101, 0x8080808080808080
	for ; length+8 <= len(text); length += 8 {
		// Each term sets the top bit of the first byte of its kind. Whatever it does to later bytes does not matter.
		word := binary.LittleEndian.Uint64(text[length:])
		control, high := word-' '*each, word|(word+each)
		quote, backslash := (word^'"'*each)-each, (word^'\\'*each)-each
		if special := (control | high | quote | backslash) & tops; special != 0 {
			return length + bits.TrailingZeros64(special)/8
		}
	}
	for length < len(text) && text[length] >= ' ' && text[length] < 0x7f && text[length] != '"' && text[length] != '\\' {
		length++
	}
	return length
}
