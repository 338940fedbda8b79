package kafka

import (
	"math/bits"
	"sync"
)

// classesPerDoubling is how many sizes of slice there are from one power of two to the next.
const classesPerDoubling = 4

// A slicePool hands out slices that are about as large as was asked for. A close fit matters, since franz-go clears
// the whole of a buffer, and all of it counts against the memory.
//
// It is no sync.Pool, because the garbage collector empties those. Filling this one again would bring on the next
// collection.
type slicePool[T any] struct {
	// room is how many elements it may keep.
	room int

	mu      sync.Mutex
	kept    int
	classes [classesPerDoubling * bits.UintSize][][]T
}

// sizeClass rounds a size up to three significant bits.
func sizeClass(size int) (class, rounded int) {
	last := max(size, 2*classesPerDoubling) - 1
	shift := bits.Len(uint(last)) - 3
	top := last >> shift // from 4 to 7
	return classesPerDoubling*(shift-1) + top, (top + 1) << shift
}

func (p *slicePool[T]) get(size int) []T {
	class, rounded := sizeClass(size)
	if slice := p.take(class); slice != nil {
		return slice
	}
	return make([]T, 0, rounded)
}

// take returns a kept slice of a class, or else of one of the next two.
func (p *slicePool[T]) take(class int) []T {
	p.mu.Lock()
	defer p.mu.Unlock()
	for c := class; c <= class+2; c++ {
		if last := len(p.classes[c]) - 1; last >= 0 {
			slice := p.classes[c][last]
			p.classes[c][last] = nil
			p.classes[c] = p.classes[c][:last]
			p.kept -= cap(slice)
			return slice[:0]
		}
	}
	return nil
}

func (p *slicePool[T]) put(slice []T) {
	class, _ := sizeClass(cap(slice))
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.kept+cap(slice) > p.room { // It is full of sizes that are no longer asked for.
		clear(p.classes[:])
		p.kept = 0
	}
	p.classes[class] = append(p.classes[class], slice)
	p.kept += cap(slice)
}
