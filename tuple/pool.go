package tuple

import (
	"slices"
	"sync"
	"time"
)

// spareFor is how long a frame may go unused before its memory is given up.
const spareFor = 5 * time.Second

// A framePool keeps a schema's spare frames.
//
// It is no sync.Pool, because the garbage collector empties those. A batch frees its frames all at once and the next
// takes them one by one, so most would be gone by their turn, and making them again would bring on more collections.
type framePool struct {
	mu    sync.Mutex
	spare []*Frame
	// unused is how many at the bottom of spare have not been needed since trimmedAt.
	unused    int
	trimmedAt time.Time
}

func (p *framePool) get() *Frame {
	p.mu.Lock()
	defer p.mu.Unlock()
	last := len(p.spare) - 1
	if last < 0 {
		return nil
	}
	frame := p.spare[last]
	p.spare = slices.Delete(p.spare, last, last+1)
	p.unused = min(p.unused, last)
	return frame
}

func (p *framePool) put(frame *Frame) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.trimmedAt) >= spareFor {
		p.spare = slices.Delete(p.spare, 0, p.unused)
		p.unused = len(p.spare)
		p.trimmedAt = time.Now()
	}
	p.spare = append(p.spare, frame)
}
