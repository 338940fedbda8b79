package tuple

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"net/netip"
	"time"
)

// A Converter appends values to columns of another type, checking that each one fits. After an error the
// column is as it was. The zero Converter is ready for use by one goroutine.
type Converter struct {
	// Zone is the zone of times that are written without one, unless their field has a zone. Nil means UTC.
	Zone *time.Location

	last    lastTime
	text    []byte
	scratch [JSON + 1]*Column
}

// Parse appends the value that text spells. Except in a String column, "" and "-" are null.
// A list is spelt as a JSON array; other text is a list of one.
func (v *Converter) Parse(dst *Column, text []byte) error {
	if dst.field.Type == String {
		dst.AppendBytes(text)
		return nil
	}
	if len(text) == 0 || len(text) == 1 && text[0] == '-' {
		dst.AppendNull()
		return nil
	}
	switch dst.field.Type {
	case Int, Uint:
		return parseInteger(dst, text)
	case Float:
		value, ok := parseFloat(text)
		if !ok {
			return notA("a number", text)
		}
		dst.AppendFloat(value)
	case Bool:
		return parseBool(dst, text)
	case Time:
		nanos, err := v.last.parse(text, v.zoneOf(dst))
		if err != nil {
			return err
		}
		dst.AppendInt(nanos)
	case IP:
		addr, err := netip.ParseAddr(borrow(text))
		if err != nil {
			return notA("an IP address", text)
		}
		dst.AppendAddr(addr)
	case JSON:
		if !json.Valid(text) {
			return notA("JSON", text)
		}
		dst.AppendBytes(text)
	default:
		return v.parseList(dst, text)
	}
	return nil
}

func (v *Converter) zoneOf(dst *Column) *time.Location { return cmp.Or(dst.field.Zone, v.Zone) }

func (v *Converter) parseList(dst *Column, text []byte) error {
	var items []json.RawMessage
	if text[0] != '[' || json.Unmarshal(text, &items) != nil {
		return appendList(dst, 1, func(int) error { return v.Parse(dst.items, text) })
	}
	return appendList(dst, len(items), func(i int) error { return v.parseJSON(dst.items, items[i]) })
}

// parseJSON appends a valid JSON value.
func (v *Converter) parseJSON(dst *Column, value []byte) error {
	if string(value) == "null" {
		dst.AppendNull()
		return nil
	}
	if value[0] == '"' && dst.field.Type != JSON {
		var text string
		if err := json.Unmarshal(value, &text); err != nil {
			return err
		}
		value = []byte(text)
	}
	return v.Parse(dst, value)
}

// Convert appends the value in row of src. A list becomes a single value as [Field.Additive] says.
// A number becomes a time as its digits would in Parse, and a time becomes a number as Unix seconds.
func (v *Converter) Convert(dst, src *Column, row int) error {
	from, to := src.field.Type, dst.field.Type
	switch {
	case from == to:
		dst.AppendRange(src, row, row+1)
	case src.IsNull(row):
		dst.AppendNull()
	case from == String:
		return v.Parse(dst, src.Bytes(row))
	case from == JSON:
		return v.parseJSON(dst, src.Bytes(row))
	case to == JSON:
		v.text = src.AppendJSON(v.text[:0], row)
		dst.AppendBytes(v.text)
	case from.IsList() && to.IsList():
		first, end := src.Span(row)
		return appendList(dst, end-first, func(i int) error { return v.Convert(dst.items, src.items, first+i) })
	case from.IsList():
		return v.fold(dst, src, row)
	case to.IsList():
		return appendList(dst, 1, func(int) error { return v.Convert(dst.items, src, row) })
	case (from == Int && to == Uint || from == Uint && to == Int) && src.words[row] <= math.MaxInt64,
		from == Bool && (to == Int || to == Uint):
		dst.AppendUint(src.words[row])
	case from == Int && to == Float:
		dst.AppendFloat(float64(src.Ints()[row]))
	case from == Time && to == Float:
		dst.AppendFloat(float64(src.Time(row).UnixMicro()) / 1e6)
	case from == Time && (to == Int || to == Uint):
		return v.Append(dst, src.Time(row).Unix())
	default:
		v.text = src.AppendText(v.text[:0], row)
		return v.Parse(dst, v.text)
	}
	return nil
}

// ConvertAll returns the values of src in the type of spare: src itself if it has that type, and otherwise
// spare, emptied and filled again. A value that does not fit is reported to reject, and becomes null.
func (v *Converter) ConvertAll(spare, src *Column, reject func(row int, reason error)) *Column {
	if src.field.Type == spare.field.Type {
		return src
	}
	spare.Truncate(0)
	for row := range src.Len() {
		if err := v.Convert(spare, src, row); err != nil {
			reject(row, err)
			spare.AppendNull()
		}
	}
	return spare
}

// fold appends the sum or the last of a list's items that are not null.
func (v *Converter) fold(dst, src *Column, row int) error {
	items := src.items
	first, end := src.Span(row)
	for end > first && items.IsNull(end-1) {
		end--
	}
	switch {
	case end == first:
		dst.AppendNull()
		return nil
	case end-first > 1 && src.field.Additive && items.field.Type == Float:
		total := 0.0
		for _, item := range items.Floats()[first:end] {
			total += item
		}
		return v.Append(dst, math.Round(total*1e9)/1e9) // Logged decimals should add up as decimals.
	case end-first > 1 && src.field.Additive && (items.field.Type == Int || items.field.Type == Uint):
		var total int64
		for _, item := range items.Ints()[first:end] {
			if total += item; item < 0 || total < 0 {
				return fmt.Errorf("the sum of %s is out of range", src.AppendText(nil, row))
			}
		}
		return v.Append(dst, total)
	default:
		return v.Convert(dst, items, end-1)
	}
}

// Quote returns the start of text in quotes, for an error message.
func Quote(text []byte) string {
	const shown = 80
	if len(text) > shown {
		return fmt.Sprintf("%q...", text[:shown])
	}
	return fmt.Sprintf("%q", text)
}

func notA(kind string, text []byte) error { return fmt.Errorf("%s is not %s", Quote(text), kind) }
