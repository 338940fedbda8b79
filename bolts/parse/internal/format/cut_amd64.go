package format

import "golang.org/x/sys/cpu"

// These take only a text that has overreach bytes of capacity after its last line.
var cutAll, indexSpecial = cutEach, indexSpecialEach

func init() {
	if cpu.X86.HasAVX2 && cpu.X86.HasBMI1 {
		cutAll, indexSpecial = cutAVX2, indexSpecialAVX2
	}
}

//go:noescape
func cutAVX2(text []byte, s *step, lines int, from, limits, to, next *Places)

//go:noescape
func indexSpecialAVX2(text []byte) int
