package keyed

import (
	"errors"
	"math/bits"
	"unsafe"
)

// A Ref names a record, until the record is removed or grows. Zero is no record.
type Ref uint32

// A header starts each slot. The record's key and value follow it.
type header struct {
	due, part     int64
	id            uint64 // zero in a free slot
	prev, next    Ref    // the ring of records with the same key
	place         uint32 // the key's hash in the index
	keySize, size uint32
	saved         uint32 // how much of the value the log has, the head aside
	group, class  uint8
	logged        bool // the log has the record
	changed       bool
}

const (
	headerSize = int(unsafe.Sizeof(header{}))
	slotUnit   = 16
	offsetBits = 14
	chunkSize  = slotUnit << offsetBits
	// A larger slot is a chunk of its own, and goes back to the garbage collector.
	maxSharedSlot = chunkSize / 4
	arenaSize     = 16 << 20
	maxSlot       = 1 << 31
)

// A slab hands out slots in chunks of plain bytes, which the garbage collector does not scan. Slots are
// never split or joined, so a Ref that has gone stale still leads to a header.
type slab struct {
	chunks [][]byte
	vacant []int    // chunks that were given back
	free   [128]Ref // by class, linked through next
	fresh  Ref      // the unused end of the newest shared chunk
	left   int
	arena  []byte // what is left for further shared chunks
	used   int    // the bytes of the slots that have a record
	held   int    // the bytes of all chunks
}

var tombstone = make([]byte, headerSize)

// Classes go up in steps of slotUnit to 512 bytes, and then in four steps to each doubling.
func classOf(size int) uint8 {
	if size <= 512 {
		return uint8((size + slotUnit - 1) / slotUnit)
	}
	shift := bits.Len(uint(size-1)) - 3
	return uint8(4*shift + (size-1)>>shift + 1)
}

func slotSize(class uint8) int {
	if class <= 32 {
		return int(class) * slotUnit
	}
	return (4 + int(class)%4) << (class/4 - 1)
}

func (s *slab) slot(r Ref) []byte { return s.chunks[r>>offsetBits][r%(1<<offsetBits)*slotUnit:] }

func (s *slab) header(r Ref) *header {
	return (*header)(unsafe.Pointer(&s.chunks[r>>offsetBits][r%(1<<offsetBits)*slotUnit]))
}

// allocate returns a slot of at least size bytes, with old contents.
func (s *slab) allocate(size int) (r Ref, class uint8) {
	if size > maxSlot {
		panic(errors.New("the state of one key has passed 2GiB"))
	}
	class = classOf(size)
	size = slotSize(class)
	s.used += size
	switch r = s.free[class]; {
	case r != 0:
		s.free[class] = s.header(r).next
		prefetch(unsafe.Pointer(s.header(s.free[class])), min(size, maxPrefetch))
	case size > maxSharedSlot:
		r = s.addChunk(make([]byte, size))
	default:
		if s.left < size {
			s.fresh, s.left = s.addChunk(s.sharedChunk()), chunkSize
		}
		r = s.fresh
		s.fresh, s.left = s.fresh+Ref(size/slotUnit), s.left-size
	}
	return r, class
}

// sharedChunk takes memory in larger pieces once the table is large.
func (s *slab) sharedChunk() []byte {
	if s.used < arenaSize/4 && len(s.arena) == 0 {
		return make([]byte, chunkSize)
	}
	if len(s.arena) == 0 {
		s.arena = make([]byte, arenaSize)
		preferHugePages(s.arena)
	}
	chunk := s.arena[:chunkSize:chunkSize]
	s.arena = s.arena[chunkSize:]
	return chunk
}

func (s *slab) addChunk(chunk []byte) Ref {
	index := max(len(s.chunks), 1) // No slot is at zero.
	if last := len(s.vacant) - 1; last >= 0 {
		index, s.vacant = s.vacant[last], s.vacant[:last]
	} else if index >= 1<<(32-offsetBits) {
		panic(errors.New("one task's state has reached its limit; raise the bolt's parallelism"))
	}
	for len(s.chunks) <= index {
		s.chunks = append(s.chunks, tombstone)
	}
	s.chunks[index] = chunk
	s.held += len(chunk)
	return Ref(index << offsetBits)
}

func (s *slab) release(r Ref) {
	h := s.header(r)
	size := slotSize(h.class)
	s.used -= size
	if size > maxSharedSlot {
		s.held -= size
		s.chunks[r>>offsetBits] = tombstone
		s.vacant = append(s.vacant, int(r>>offsetBits))
		return
	}
	h.id = 0
	h.next = s.free[h.class]
	s.free[h.class] = r
}

// A handle is a Ref that can tell when it has gone stale.
type handle struct {
	ref Ref
	id  uint32
}

const handleSize = int(unsafe.Sizeof(handle{}))

// resolve returns nil if the record has been removed or has moved.
func (s *slab) resolve(to handle) *header {
	if h := s.header(to.ref); h.id != 0 && uint32(h.id) == to.id {
		return h
	}
	return nil
}
