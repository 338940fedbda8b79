package tuple

import (
	"math/rand/v2"
	"testing"
)

func TestCutsGiveWhatParseDoes(t *testing.T) {
	alphabets := map[Type]string{Int: "0123456789012345-./:", Float: "0123456789012...-e/:", String: "ab-"}
	for columnType, alphabet := range alphabets {
		taken := 0
		for seed := range uint64(3000) {
			random := rand.New(rand.NewPCG(seed, 0))
			var text []byte
			var from, to []uint32
			for range 1 + random.IntN(64) {
				from = append(from, uint32(len(text)))
				for range random.IntN(1 << random.IntN(8)) {
					text = append(text, alphabet[random.IntN(len(alphabet))])
				}
				to = append(to, uint32(len(text)))
			}
			var converter Converter
			got, want := NewColumn(Field{Type: columnType}), NewColumn(Field{Type: columnType})
			if columnType == String {
				got.AppendCuts(text, from, to)
			} else if count := converter.TryCuts(got, text, from, to); count != got.Len() {
				t.Fatalf("seed %d: it has taken %d values, and says %d", seed, got.Len(), count)
			}
			for row := range got.Len() {
				value := text[from[row]:to[row]]
				if string(value) == "-" {
					want.AppendNull()
				} else if err := converter.Parse(want, value); err != nil {
					t.Fatalf("seed %d: it takes %q: %v", seed, value, err)
				}
				if a, b := got.AppendJSON(nil, row), want.AppendJSON(nil, row); string(a) != string(b) {
					t.Fatalf("seed %d: %q is read as %s, want %s", seed, value, a, b)
				}
			}
			taken += got.Len()
		}
		if taken < 50 {
			t.Errorf("only %d values of type %s were taken", taken, columnType)
		}
	}
}
