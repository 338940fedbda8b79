package testfile

import (
	"bytes"
	"encoding/json"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/downspout-go/downspout/tuple"
)

// An Expected is some of the fields of a row or a dead letter.
type Expected struct {
	Line   int
	fields []field
}

type field struct {
	name  string
	value *yaml.Node
}

// A row is a tuple as JSON has it, with its numbers exact.
type row struct {
	text   string
	values map[string]any
}

func newRow(text []byte) row {
	r := row{text: string(text)}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	_ = decoder.Decode(&r.values) // We wrote it.
	return r
}

// A phrase is text that equals any part of itself.
type phrase string

// misses returns the fields that r lacks, or has another value in.
func (e Expected) misses(r row) (missed []field) {
	for _, f := range e.fields {
		if got, has := r.values[f.name]; !has || !equal(f.value, got) {
			missed = append(missed, f)
		}
	}
	return missed
}

// equal reads what is expected as the type of what came, so YAML's own guesses at types play no part.
func equal(want *yaml.Node, got any) bool {
	want = resolved(want)
	isValue := want.Kind == yaml.ScalarNode && want.Tag != "!!null"
	switch got := got.(type) {
	case nil:
		return want.Tag == "!!null"
	case []any:
		return want.Kind == yaml.SequenceNode && slices.EqualFunc(want.Content, got, equal)
	case map[string]any:
		same := want.Kind == yaml.MappingNode && len(want.Content) == 2*len(got)
		for i := 0; same && i < len(want.Content); i += 2 {
			member, has := got[want.Content[i].Value]
			same = has && equal(want.Content[i+1], member)
		}
		return same
	case bool:
		return isValue && strings.EqualFold(want.Value, strconv.FormatBool(got))
	case json.Number:
		const bits = 128
		a, _, errA := big.ParseFloat(want.Value, 10, bits, big.ToNearestEven)
		b, _, errB := big.ParseFloat(got.String(), 10, bits, big.ToNearestEven)
		return isValue && errA == nil && errB == nil && a.Cmp(b) == 0
	case phrase:
		return isValue && strings.Contains(string(got), want.Value)
	case string:
		return isValue && (want.Value == got || sameInstant(want.Value, got))
	}
	return false
}

func sameInstant(want, got string) bool {
	instant, err := time.Parse(time.RFC3339Nano, got)
	times := tuple.NewColumn(tuple.Field{Type: tuple.Time})
	return err == nil && new(tuple.Converter).Parse(times, []byte(want)) == nil && !times.IsNull(0) && times.Time(0).Equal(instant)
}

// pair gives as many rows as it can an expectation of their own, and returns each row's, or -1. Taking the
// first that fits would not do: a loose expectation could take the only row that a strict one fits.
func pair(expected []Expected, rows []row) []int {
	owners := slices.Repeat([]int{-1}, len(rows))
	fits := make([][]int, len(expected))
	var tried []bool
	var place func(e int) bool
	place = func(e int) bool {
		if i := slices.IndexFunc(fits[e], func(r int) bool { return owners[r] < 0 }); i >= 0 {
			owners[fits[e][i]] = e
			return true
		}
		for _, r := range fits[e] {
			if tried[r] {
				continue
			}
			if tried[r] = true; place(owners[r]) {
				owners[r] = e
				return true
			}
		}
		return false
	}
	for e := range expected {
		for r := range rows {
			if expected[e].misses(rows[r]) == nil {
				fits[e] = append(fits[e], r)
			}
		}
		tried = make([]bool, len(rows))
		place(e)
	}
	return owners
}
