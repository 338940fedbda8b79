package tuple

import (
	"encoding/json"
	"math"
	"strings"
	"testing"
	"time"
	"unicode/utf8"
)

func TestConversionsAreExactOrRefused(t *testing.T) {
	noon := time.Date(2026, 3, 10, 12, 0, 0, 500_000_000, time.UTC)
	times := Field{Type: ListOf(Float), Additive: true}
	for _, c := range []struct {
		from  Field
		value any
		to    Type
		want  string // JSON, or ! and part of the error
	}{
		{Field{Type: String}, "-", Int, "null"},
		{Field{Type: String}, "-", String, `"-"`},
		{Field{Type: String}, "::ffff:192.0.2.1", IP, `"192.0.2.1"`},
		{Field{Type: String}, `[1,"2",null]`, ListOf(Int), "[1,2,null]"},
		{Field{Type: String}, `[1,"x"]`, ListOf(Int), "!not a whole number"},
		{Field{Type: String}, "{", JSON, "!not JSON"},
		{Field{Type: Int}, -1, Uint, "!out of range"},
		{Field{Type: Uint}, uint64(math.MaxUint64), Int, "!out of range"},
		{Field{Type: Float}, 1.5, Int, "!not a whole number"},
		{Field{Type: Float}, 3.0, Uint, "3"},
		{Field{Type: Float}, math.NaN(), Int, "!not a whole number"},
		{Field{Type: Int}, 2, Bool, "!not true or false"},
		{Field{Type: Int}, 0, Time, "!Unix time"},
		{Field{Type: Int}, noon.UnixMilli(), Time, `"2026-03-10T12:00:00.5Z"`},
		{Field{Type: Time}, noon, Float, "1773144000.5"},
		{Field{Type: Time}, noon, Int, "1773144000"},
		{Field{Type: JSON}, `"a\nb"`, String, `"a\nb"`},
		{Field{Type: JSON}, `{"a":1}`, Int, "!not a whole number"},
		{times, []any{0.1, nil, 0.2}, Float, "0.3"},
		{times, []any{nil}, Float, "null"},
		{Field{Type: ListOf(Int)}, []any{502, 200, nil}, Uint, "200"},
		{Field{Type: Int}, 7, ListOf(String), `["7"]`},
	} {
		var converter Converter
		src, dst := NewColumn(c.from), NewColumn(Field{Type: c.to})
		if err := converter.Append(src, c.value); err != nil {
			t.Fatal(err)
		}
		err := converter.Convert(dst, src, 0)
		if reason, fails := strings.CutPrefix(c.want, "!"); fails {
			if err == nil || !strings.Contains(err.Error(), reason) || dst.Len() != 0 || dst.items != nil && dst.items.Len() != 0 {
				t.Errorf("%v to %s: got %v with %d values, want the error %q and none", c.value, c.to, err, dst.Len(), reason)
			}
		} else if err != nil || string(dst.AppendJSON(nil, 0)) != c.want {
			t.Errorf("%v to %s: got %v, %v; want %s", c.value, c.to, dst, err, c.want)
		}
	}
}

func FuzzAppendQuoted(f *testing.F) {
	f.Add([]byte("caf\xc3\xa9 \"\\\n\x00\x7f \xe9"))
	for b := range 256 { // Each byte is tried once, at varying places in a word.
		f.Add(append(append([]byte("plain text")[:b%9], byte(b)), "and more"...))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		var back string
		if err := json.Unmarshal(AppendQuoted(nil, text), &back); err != nil {
			t.Fatal(err)
		}
		if utf8.Valid(text) && back != string(text) || !utf8.Valid(text) && !strings.Contains(back, `\x`) {
			t.Errorf("%q came back as %q", text, back)
		}
	})
}
