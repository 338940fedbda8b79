package native

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"testing"

	"github.com/downspout-go/downspout/tuple"
)

func TestStringsSurviveEveryChunkBoundary(t *testing.T) {
	random, values := rand.New(rand.NewPCG(1, 2)), tuple.NewColumn(tuple.Field{Type: tuple.String})
	var want []byte
	for i := range 100000 {
		size := random.IntN([]int{8, 40, 200}[i%3])
		if i%20000 == 0 {
			size = random.IntN(3 * chunkSize)
		}
		text := bytes.Repeat([]byte{byte(i)}, size)
		values.AppendBytes(text)
		want = append(binary.AppendUvarint(want, uint64(size)), text...)
	}
	encoder, _ := New("String", false)
	encoder.Add(values, nil)
	if !bytes.Equal(new(Writer).Append(nil, encoder), want) {
		t.Error("the encoded strings differ")
	}
}

// Whether the bytes are right is for the sink's tests to say, on a real server.
func FuzzCheckAndEncodeAgree(f *testing.F) {
	for _, seed := range [][2]string{
		{"Decimal(9, 2)", "1.5e3"}, {"Int128", "-1"}, {"Enum8('a' = 1)", "a"}, {"DateTime64(3)", "1960-01-01"}, {"JSON", "{}"},
		{"Map(UInt8, Array(Nullable(UUID)))", `{"1":[null,"x"]}`}, {"Array(Tuple(a IPv4, b Float32))", `[{"a":"::1"},[1]]`},
	} {
		f.Add(seed[0], seed[1])
	}
	f.Fuzz(func(t *testing.T, columnType, text string) {
		encoder, err := New(columnType, false)
		if err != nil {
			return
		}
		values := tuple.NewColumn(tuple.Field{Type: encoder.Field})
		if new(tuple.Converter).Parse(values, []byte(text)) != nil {
			return
		}
		var checked, encoded bool
		encoder.Check(values, func(int, error) { checked = true })
		encoder.Add(values, func(int, error) { encoded = true })
		if checked != encoded || len(new(Writer).Append(nil, encoder)) == 0 {
			t.Errorf("the check rejects: %t; the encoder rejects: %t", checked, encoded)
		}
	})
}
