package tuple_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/downspout-go/downspout/tuple"
)

type label string

func TestAppendTakesOrdinaryGoValues(t *testing.T) {
	for _, c := range []struct {
		value any
		as    tuple.Type
		want  string
	}{
		{uint16(443), tuple.Int, `443`},
		{int8(-3), tuple.Float, `-3`},
		{label("gold"), tuple.String, `"gold"`},
		{1500 * time.Millisecond, tuple.Float, `1.5`},
		{[]int64{1, 2}, tuple.ListOf(tuple.Int), `[1,2]`},
		{[]label{"a"}, tuple.ListOf(tuple.String), `["a"]`},
		{[]time.Duration{time.Minute}, tuple.ListOf(tuple.Int), `[60]`},
		{map[string]int{"b": 2, "a": 1}, tuple.JSON, `{"a":1,"b":2}`},
		{map[string]any{"tags": []string{"x"}}, tuple.JSON, `{"tags":["x"]}`},
		{map[string]string(nil), tuple.JSON, `null`},
	} {
		column := tuple.NewColumn(tuple.Field{Type: c.as})
		if err := new(tuple.Converter).Append(column, c.value); err != nil {
			t.Errorf("%T: %v", c.value, err)
		} else if got := string(column.AppendJSON(nil, 0)); got != c.want {
			t.Errorf("%T gave %s, want %s", c.value, got, c.want)
		}
	}
}

func TestAppendLeavesItsValuesOnTheStack(t *testing.T) {
	numbers, words := tuple.NewColumn(tuple.Field{Type: tuple.Int}), tuple.NewColumn(tuple.Field{Type: tuple.String})
	var converter tuple.Converter
	number, word := 1000, []byte(strconv.Itoa(1000))
	allocations := testing.AllocsPerRun(100, func() {
		number++
		numbers.Truncate(0)
		words.Truncate(0)
		if converter.Append(numbers, number) != nil || converter.Append(words, string(word)) != nil {
			t.Fatal("a value was refused")
		}
	})
	if allocations > 0 {
		t.Errorf("%v allocations for each tuple", allocations)
	}
}
