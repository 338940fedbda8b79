package native

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/google/uuid"

	"github.com/downspout-go/downspout/internal/clickhouse/sqltext"
	"github.com/downspout-go/downspout/tuple"
)

// speltValues holds fixed-size values that tuples carry as text, since no tuple type holds them exactly.
type speltValues struct {
	data  []byte
	zero  []byte
	blank func(text []byte) bool
	parse func(dst, text []byte) error // dst starts as zero
}

func spelt(size int, blank func([]byte) bool, parse func(dst, text []byte) error) *Encoder {
	return &Encoder{Field: tuple.String, blank: blank, body: &speltValues{zero: make([]byte, size), blank: blank, parse: parse}}
}

func (s *speltValues) Add(values *tuple.Column, reject Reject) {
	for row := range values.Len() {
		s.data = append(s.data, s.zero...)
		if text := values.Bytes(row); !values.IsNull(row) && (s.blank == nil || !s.blank(text)) {
			if err := s.parse(s.data[len(s.data)-len(s.zero):], text); err != nil {
				reject(row, fmt.Errorf("%s %w", tuple.Quote(text), err))
			}
		}
	}
}

func (s *speltValues) Reset()          { s.data = s.data[:0] }
func (s *speltValues) write(w *Writer) { w.bytes(s.data) }

func isBlank(text []byte) bool { return len(text) == 0 || string(text) == "-" }

func fixedStrings(name string, size int) *Encoder {
	return spelt(size, nil, func(dst, text []byte) error {
		if copy(dst, text) < len(text) {
			return fmt.Errorf("is too long for %s", name)
		}
		return nil
	})
}

func encodeUUID(dst, text []byte) error {
	id, err := uuid.ParseBytes(text)
	if err != nil {
		return fmt.Errorf("is not a UUID: %w", err)
	}
	copy(dst, id[:])
	slices.Reverse(dst[:8])
	slices.Reverse(dst[8:])
	return nil
}

// enums takes a member's name or, as the server does, its number.
func enums(size int, members []string) *Encoder {
	values := map[string][]byte{}
	var names []string
	for _, member := range members {
		name, digits := sqltext.Word(member, " = ")
		number, _ := strconv.Atoi(digits) // The server prints a number here.
		values[name], names = binary.LittleEndian.AppendUint16(nil, uint16(number))[:size], append(names, name)
		if values[digits] == nil {
			values[digits] = values[name]
		}
	}
	if len(names) == 0 {
		return nil
	}
	unknown := fmt.Errorf("is not in the Enum: %.200s", strings.Join(names, ", "))
	blank := func(text []byte) bool { return isBlank(text) && values[string(text)] == nil }
	encoder := spelt(size, blank, func(dst, text []byte) error {
		if copy(dst, values[string(text)]) == 0 {
			return unknown
		}
		return nil
	})
	encoder.body.(*speltValues).zero = values[names[0]]
	return encoder
}

func wideIntegers(name string, size int, signed bool) *Encoder {
	lowest, limit := new(big.Int), new(big.Int).Lsh(big.NewInt(1), uint(8*size))
	if signed {
		lowest.Neg(limit.Rsh(limit, 1))
	}
	return spelt(size, isBlank, func(dst, text []byte) error {
		exact, ok := parseExact(text)
		if !ok || !exact.IsInt() {
			return fmt.Errorf("is not a whole number, for %s", name)
		}
		return putBig(dst, exact.Num(), lowest, limit, name)
	})
}

// decimals drops the digits past its scale, as the server does.
func decimals(name string, precision, scale int) *Encoder {
	size := 4
	for _, most := range []int{9, 18, 38} {
		if precision > most {
			size *= 2
		}
	}
	tenTo := func(n int) *big.Int { return new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(n)), nil) }
	unit, limit, shortLimit := tenTo(scale), tenTo(precision), uint64(math.Pow10(min(precision, 18)))
	lowest := new(big.Int).Sub(big.NewInt(1), limit)
	return spelt(size, isBlank, func(dst, text []byte) error {
		if value, ok := parseShort(text, scale); ok && value < shortLimit {
			var word [8]byte
			binary.LittleEndian.PutUint64(word[:], value)
			copy(dst, word[:])
			return nil
		}
		exact, ok := parseExact(text)
		if !ok {
			return fmt.Errorf("is not a number, for %s", name)
		}
		scaled := new(big.Int).Mul(exact.Num(), unit)
		return putBig(dst, scaled.Quo(scaled, exact.Denom()), lowest, limit, name)
	})
}

// parseShort reads the usual decimal, digits and a point, as a count of its last place without allocating.
func parseShort(text []byte, scale int) (value uint64, ok bool) {
	whole, fraction, _ := bytes.Cut(text, []byte("."))
	if len(whole) == 0 || len(whole)+scale > 18 || len(fraction) > scale {
		return 0, false
	}
	for _, digits := range [...][]byte{whole, fraction} {
		for _, digit := range digits {
			if digit -= '0'; digit > 9 {
				return 0, false
			}
			value = value*10 + uint64(digit)
		}
	}
	for range scale - len(fraction) {
		value *= 10
	}
	return value, true
}

// The lengths bound the cost of exact arithmetic.
var decimalNumber = regexp.MustCompile(`^[-+]?\d{0,200}(\.\d{0,200})?([eE][-+]?\d{1,3})?$`)

func parseExact(text []byte) (*big.Rat, bool) {
	if text = bytes.TrimSpace(text); !decimalNumber.Match(text) {
		return nil, false
	}
	return new(big.Rat).SetString(string(text))
}

// putBig writes a value from lowest up to limit in two's complement.
func putBig(dst []byte, value, lowest, limit *big.Int, columnType string) error {
	if value.Cmp(lowest) < 0 || value.Cmp(limit) >= 0 {
		return fmt.Errorf("is out of range for %s", columnType)
	}
	if value.Sign() < 0 {
		value.Add(value, new(big.Int).Lsh(big.NewInt(1), uint(8*len(dst))))
	}
	slices.Reverse(value.FillBytes(dst))
	return nil
}
