package option

import (
	"fmt"
	"math"
	"strings"

	"github.com/dustin/go-humanize"
)

// Size is a number of bytes, written with a unit: 512KiB, 64MB, 1GiB.
type Size int64

// Units of Size.
const (
	KiB Size = 1 << (10 * (iota + 1))
	MiB
	GiB
)

// UnmarshalText reads a size.
func (s *Size) UnmarshalText(text []byte) error {
	bytes, err := humanize.ParseBytes(string(text))
	// A comma is a decimal point to some and a thousands separator to others.
	if err != nil || bytes > math.MaxInt64 || strings.Trim(string(text), "0123456789. ") == "" || strings.Contains(string(text), ",") {
		return fmt.Errorf("%q is not a size; write it with a unit, such as 512KiB or 64MiB", text)
	}
	*s = Size(bytes)
	return nil
}

func (s Size) String() string { return strings.ReplaceAll(humanize.IBytes(uint64(s)), " ", "") }
