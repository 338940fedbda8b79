package tuple

import (
	"fmt"
	"math/big"
	"strconv"
	"strings"
	"unsafe"
)

// borrow views text as a string, for a call that does not keep it.
func borrow(text []byte) string { return unsafe.String(unsafe.SliceData(text), len(text)) }

// digits reads up to 18 decimal digits, which fit any 64-bit integer.
func digits(text []byte) (value uint64, ok bool) {
	for _, b := range text {
		if b -= '0'; b > 9 {
			return 0, false
		}
		value = value*10 + uint64(b)
	}
	return value, len(text) > 0 && len(text) <= 18
}

// parseInteger appends to an Int or Uint column any spelling of a whole number, such as 200.0 or 1e3.
func parseInteger(dst *Column, text []byte) error {
	if value, ok := digits(text); ok {
		dst.AppendUint(value)
		return nil
	}
	signed := dst.field.Type == Int
	if signed {
		if value, err := strconv.ParseInt(borrow(text), 10, 64); err == nil {
			dst.AppendInt(value)
			return nil
		}
	} else if value, err := strconv.ParseUint(borrow(text), 10, 64); err == nil {
		dst.AppendUint(value)
		return nil
	}
	exact, ok := parseExact(text)
	switch {
	case !ok || !exact.IsInt():
		return notA("a whole number", text)
	case signed && exact.Num().IsInt64():
		dst.AppendInt(exact.Num().Int64())
	case !signed && exact.Num().IsUint64():
		dst.AppendUint(exact.Num().Uint64())
	default:
		return fmt.Errorf("%s is out of range for %s", Quote(text), dst.field.Type)
	}
	return nil
}

// parseExact reads a decimal number without rounding. Its size is checked first, since exact
// arithmetic on a huge exponent is slow.
func parseExact(text []byte) (*big.Rat, bool) {
	rough, ok := parseFloat(text)
	if !ok || len(text) > 64 || rough == 0 && strings.ContainsAny(borrow(text), "123456789") {
		return nil, false
	}
	return new(big.Rat).SetString(strings.TrimSpace(string(text)))
}

var powersOfTen = [...]float64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14}

// parseFloat reads a finite decimal number.
func parseFloat(text []byte) (float64, bool) {
	if value, ok := parseShortDecimal(text); ok {
		return value, true
	}
	// ParseFloat also reads hexadecimal, NaN and Inf, which in a log are words.
	if strings.ContainsAny(borrow(text), "xXnN_") {
		return 0, false
	}
	value, err := strconv.ParseFloat(strings.TrimSpace(borrow(text)), 64)
	return value, err == nil
}

// parseShortDecimal reads up to 15 digits and a point. One division of two exact floats rounds correctly.
func parseShortDecimal(text []byte) (float64, bool) {
	if len(text) > len(powersOfTen) {
		return 0, false
	}
	var mantissa uint64
	scale := 0
	for i, b := range text {
		switch {
		case b-'0' <= 9:
			mantissa = mantissa*10 + uint64(b-'0')
		case b == '.' && scale == 0 && i < len(text)-1:
			scale = len(text) - 1 - i
		default:
			return 0, false
		}
	}
	return float64(mantissa) / powersOfTen[scale], len(text) > 0
}

func parseBool(dst *Column, text []byte) error {
	switch strings.ToLower(borrow(text)) {
	case "true", "t", "yes", "y", "on", "1":
		dst.AppendBool(true)
	case "false", "f", "no", "n", "off", "0":
		dst.AppendBool(false)
	default:
		return notA("true or false", text)
	}
	return nil
}
