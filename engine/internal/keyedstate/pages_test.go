package keyedstate

import (
	"bytes"
	"slices"
	"testing"

	"github.com/downspout-go/downspout/internal/checkpoint"
)

func TestPagesHaveTheBytesOfOneBufferAndGiveTheirMemoryBack(t *testing.T) {
	var p pages
	sizes := slices.Concat([]int{pageSize / 3, pageSize + 1, 0, pageSize / 2}, slices.Repeat([]int{10}, oversizedFor+2))
	for _, size := range sizes {
		write := func(dst []byte, group int) []byte { return append(dst, bytes.Repeat([]byte{byte(group)}, size)...) }
		var want []byte
		p.empty()
		for group := range 8 {
			p.appendGroup(group, write)
			want = checkpoint.AppendGroup(want, group, write)
		}
		if p.size != len(want) || !bytes.Equal(slices.Concat(p.filled()...), want) {
			t.Fatalf("with groups of %d bytes, pages of %d bytes differ from the buffer of %d", size, p.size, len(want))
		}
	}
	if p.footprint() > 1000 {
		t.Errorf("a small capture still holds %d bytes", p.footprint())
	}
}
