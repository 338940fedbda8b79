package tuple

import (
	"bytes"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"
)

var everyType = MustSchema(
	Field{Name: "s", Type: String}, Field{Name: "i", Type: Int}, Field{Name: "u", Type: Uint}, Field{Name: "f", Type: Float},
	Field{Name: "b", Type: Bool}, Field{Name: "t", Type: Time}, Field{Name: "ip", Type: IP}, Field{Name: "j", Type: JSON},
	Field{Name: "ls", Type: ListOf(String)}, Field{Name: "lf", Type: ListOf(Float), Additive: true},
)

func randomValue(random *rand.Rand, t Type) any {
	if random.IntN(5) == 0 {
		return nil
	}
	if t.IsList() {
		items := make([]any, random.IntN(4))
		for i := range items {
			items[i] = randomValue(random, t.Item())
		}
		return items
	}
	return map[Type]any{
		String: strings.Repeat("\xff", random.IntN(5)), Int: -random.Int64(), Uint: random.Uint64(), Float: random.NormFloat64(),
		Bool: random.IntN(2) == 0, Time: time.Unix(0, random.Int64N(4e18)).UTC(), JSON: `{"a":[1]}`,
		IP: netip.AddrFrom4([4]byte{192, 0, 2, byte(random.Int())}),
	}[t]
}

func randomFrame(t testing.TB, random *rand.Rand, rows int) (*Frame, [][]any) {
	frame, model := everyType.NewFrame(), make([][]any, rows)
	for row := range model {
		for i, field := range everyType.Fields() {
			model[row] = append(model[row], randomValue(random, field.Type))
			if err := new(Converter).Append(frame.Column(i), model[row][i]); err != nil {
				t.Fatal(err)
			}
		}
		frame.EndRow(NoParent)
	}
	return frame, model
}

func expectRows(t *testing.T, what string, frame *Frame, want [][]any) {
	t.Helper()
	if err := frame.Validate(); err != nil || frame.Len() != len(want) {
		t.Fatalf("%s: %d rows, want %d; %v", what, frame.Len(), len(want), err)
	}
	for row := range want {
		for i, field := range frame.Schema().Fields() {
			if got := frame.Tuple(row).Value(field.Name); !reflect.DeepEqual(got, want[row][i]) {
				t.Fatalf("%s: row %d of %s is %#v, want %#v", what, row, field.Name, got, want[row][i])
			}
		}
	}
}

func TestFramesAgreeWithRowsOfValues(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		frame, model := randomFrame(t, random, 1+random.IntN(20))
		from := random.IntN(len(model))
		to := from + random.IntN(len(model)-from+1)

		other, otherModel := randomFrame(t, random, random.IntN(5))
		other.AppendRange(frame, from, to)
		expectRows(t, "AppendRange", other, append(otherModel, model[from:to]...))
		other.Release()

		var rows []int32
		var picked [][]any
		for range random.IntN(30) {
			row := random.IntN(len(model))
			rows, picked = append(rows, int32(row)), append(picked, model[row])
		}
		expectRows(t, "Select", frame.Select(rows), picked)

		decoded, err := Decode(bytes.Join(frame.Encode(nil, from, to), nil), nil)
		if err != nil || !decoded.Schema().Equal(everyType) {
			t.Fatalf("seed %d: %v", seed, err)
		}
		expectRows(t, "Decode", decoded, model[from:to])

		appendCompact := frame.EncodeCompact(from, to)
		frame.AppendRange(decoded, 0, decoded.Len()) // Rows that come later are no part of it.
		compact, err := Decode(appendCompact(nil), nil)
		if err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		expectRows(t, "EncodeCompact", compact, model[from:to])

		frame.Truncate(from)
		frame.AppendRange(decoded, 0, decoded.Len())
		expectRows(t, "Truncate", frame, model[:to])
		frame.Release()
	}
}

func FuzzDecode(f *testing.F) {
	frame, _ := randomFrame(f, rand.New(rand.NewPCG(1, 0)), 3)
	f.Add(bytes.Join(frame.Encode(nil, 1, 3), nil))
	f.Add(frame.EncodeCompact(1, 3)(nil))
	f.Fuzz(func(t *testing.T, data []byte) {
		frame, err := Decode(data, nil)
		if err != nil {
			return
		}
		again, err := Decode(bytes.Join(frame.Encode(nil, 0, frame.Len()), nil), nil)
		if err != nil || frame.Validate() != nil {
			t.Fatalf("a decoded frame is not whole: %v, %v", err, frame.Validate())
		}
		for row := range min(frame.Len(), 100) {
			if a, b := frame.Tuple(row).AppendJSON(nil), again.Tuple(row).AppendJSON(nil); !bytes.Equal(a, b) {
				t.Fatalf("row %d changed from %s to %s", row, a, b)
			}
		}
	})
}

func TestATupleFindsItsMessageThroughEveryStep(t *testing.T) {
	schema := MustSchema(Field{Name: RawField, Type: String})
	messages := schema.NewFrame()
	for _, raw := range []string{"a", "b", "c"} {
		messages.Column(0).AppendString(raw)
		messages.EndRow(NoParent)
	}
	messages.SetSource(Source{Spout: "in"})
	view := messages.View(schema, []*Column{messages.Column(0)})
	last := view.Select([]int32{2, 0, 1}).Select([]int32{2, 0})
	messages.Release()
	for row, want := range []string{"b", "c"} {
		if origin, known := last.Tuple(row).Origin(); !known || origin.String(RawField) != want {
			t.Errorf("row %d does not lead back to %q", row, want)
		}
	}
}

func TestKeysAreEqualOnlyForEqualText(t *testing.T) {
	key := func(types [2]Type, values ...any) string {
		frame := MustSchema(Field{Name: "a", Type: types[0]}, Field{Name: "b", Type: types[1]}).NewFrame()
		for i, value := range values {
			if err := new(Converter).Append(frame.Column(i), value); err != nil {
				t.Fatal(err)
			}
		}
		return string(frame.AppendKey(nil, 0, []int{0, 1}))
	}
	texts := [2]Type{String, String}
	if key([2]Type{Int, Uint}, 7, 8) != key(texts, "7", "8") {
		t.Error("7 and \"7\" have different keys")
	}
	seen := map[string]bool{}
	for _, values := range [][]any{{"ab", "c"}, {"a", "bc"}, {"", "abc"}, {nil, "abc"}, {"abc", nil}, {"abc", ""}, {strings.Repeat("x", 300), ""}} {
		seen[key(texts, values...)] = true
	}
	if len(seen) != 7 {
		t.Errorf("7 pairs have %d keys", len(seen))
	}
}
