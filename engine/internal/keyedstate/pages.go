package keyedstate

import (
	"slices"

	"github.com/downspout-go/downspout/internal/checkpoint"
)

const (
	// pageSize is the length from which a page takes no further key group.
	pageSize = 4 << 20
	// oversizedFor is for how many captures the memory of a large one is kept. Under load, large and small captures
	// alternate, and fresh memory is dear.
	oversizedFor = 32
)

// pages hold one capture, and each becomes a record of the log. A single buffer would be copied whole each time that it
// grew, and would hold up the garbage collector meanwhile.
type pages struct {
	buffers   [][]byte
	current   int // the buffer that is being filled; those after it are empty
	size      int
	oversized int // how many captures in a row have used little of the buffers
}

func (p *pages) empty() {
	p.oversized++
	if p.footprint() <= 4*p.size {
		p.oversized = 0
	}
	if p.buffers == nil || p.oversized > oversizedFor {
		*p = pages{buffers: [][]byte{nil}}
	}
	for i, buffer := range p.buffers {
		p.buffers[i] = buffer[:0]
	}
	p.current, p.size = 0, 0
}

// appendGroup returns the number of bytes that it added.
func (p *pages) appendGroup(group int, write func(dst []byte, group int) []byte) int {
	if len(p.buffers[p.current]) >= pageSize {
		p.current++
	}
	if p.current == len(p.buffers) {
		p.buffers = append(p.buffers, make([]byte, 0, pageSize+pageSize/4))
	}
	before := p.buffers[p.current]
	p.buffers[p.current] = checkpoint.AppendGroup(before, group, write)
	added := len(p.buffers[p.current]) - len(before)
	p.size += added
	return added
}

// filled returns the pages that are not empty.
func (p *pages) filled() [][]byte {
	return slices.DeleteFunc(slices.Clone(p.buffers), func(buffer []byte) bool { return len(buffer) == 0 })
}

func (p *pages) footprint() (bytes int) {
	for _, buffer := range p.buffers {
		bytes += cap(buffer)
	}
	return bytes
}
