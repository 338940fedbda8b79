package format

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func TestTheVectorisedSearchesAgreeWithThePortableOnes(t *testing.T) {
	afters := []string{"", " ", `" "`, `" ` + strings.Repeat("a", 30), " " + strings.Repeat("a", 40)}
	for seed := range uint64(2000) {
		random := rand.New(rand.NewPCG(seed, 0))
		alphabet := " \"\\\r\n" + strings.Repeat("a", 1<<random.IntN(9))
		var text []byte
		var from, limits Places
		lines := random.IntN(BlockLines + 1)
		for i := range lines + 1 {
			start := len(text)
			for range random.IntN(200) {
				text = append(text, alphabet[random.IntN(len(alphabet))])
			}
			if i < lines && random.IntN(20) > 0 {
				from[i], limits[i] = uint32(start+random.IntN(9)), uint32(len(text))
			}
		}
		text = slices.Grow(text, overreach)
		after := afters[random.IntN(len(afters))]
		s := newStep(after, (after + " ")[0])
		s.width = uint32(random.IntN(3))

		var got, want [3]Places
		got[0], want[0] = limits, limits
		cutAll(text, &s, lines, &from, &got[0], &got[1], &got[2])
		cutEach(text, &s, lines, &from, &want[0], &want[1], &want[2])
		if got != want {
			t.Fatalf("seed %d: the limits, ends and next values are\n%v, want\n%v", seed, got, want)
		}
		part := text[:random.IntN(min(len(text), 300)+1)]
		if got, want := indexSpecial(part), indexSpecialEach(part); got != want {
			t.Fatalf("seed %d: the first special byte is at %d, want %d", seed, got, want)
		}
	}
}
