package file

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/downspout-go/downspout/topology"
)

// headSize is how much of a text tells it from most others, even if they share a header.
// It is part of the saved positions, and so cannot change.
const headSize = 2 << 10

// A mark stands for a text that has been read: the start of a file, or all of it.
type mark struct {
	size int64
	sum  uint64 // of the whole text
	head uint64 // of its first headSize bytes; zero for a shorter text
}

const markKey = "%016x%016x"

func (m mark) key() string { return fmt.Sprintf(markKey, m.head, m.sum) }

// A fingerprint is the mark of the text written to it so far.
type fingerprint struct {
	digest  *xxhash.Digest
	size    int64
	opening []byte // up to headSize bytes
}

func newFingerprint() *fingerprint { return &fingerprint{digest: xxhash.New()} }

func (f *fingerprint) Write(text []byte) (int, error) {
	f.opening = append(f.opening, text[:min(len(text), headSize-len(f.opening))]...)
	f.size += int64(len(text))
	return f.digest.Write(text)
}

// readTo takes text until the fingerprint covers size bytes. It returns io.EOF if there are fewer.
func (f *fingerprint) readTo(text io.Reader, size int64) error {
	_, err := io.CopyN(f, text, size-f.size)
	return err
}

func (f *fingerprint) mark() mark {
	m := mark{size: f.size, sum: f.digest.Sum64()}
	if f.size >= headSize {
		m.head = xxhash.Sum64(f.opening)
	}
	return m
}

// A ledger is the marks of everything that has been read, as the spout's positions hold them.
type ledger struct {
	marks map[mark]bool
	sizes map[uint64][]int64 // of the marks with each head, in order
}

func newLedger(positions map[string]topology.Position) *ledger {
	l := &ledger{marks: map[mark]bool{}, sizes: map[uint64][]int64{}}
	for key, position := range positions {
		m := mark{size: position.Offset}
		if _, err := fmt.Sscanf(key, markKey, &m.head, &m.sum); err == nil {
			l.index(m)
		}
	}
	return l
}

func (l *ledger) index(m mark) {
	l.marks[m] = true
	at, _ := slices.BinarySearch(l.sizes[m.head], m.size)
	l.sizes[m.head] = slices.Insert(l.sizes[m.head], at, m.size)
}

func (l *ledger) add(m mark, out topology.SpoutOutput) {
	if !l.marks[m] {
		l.index(m)
		out.SetPosition(m.key(), topology.Position{Offset: m.size})
	}
}

func (l *ledger) remove(m mark, out topology.SpoutOutput) {
	if l.marks[m] {
		delete(l.marks, m)
		at, _ := slices.BinarySearch(l.sizes[m.head], m.size)
		l.sizes[m.head] = slices.Delete(l.sizes[m.head], at, at+1)
		out.ForgetPosition(m.key())
	}
}

// A match is what the ledger knows of a text.
type match struct {
	mark    mark // the longest that the text starts with, or zero
	whole   bool // the text has nothing more
	opening []byte
}

// match reads text only as far as some mark could reach.
func (l *ledger) match(text io.Reader) (match, error) {
	var best mark
	var err error
	seen := newFingerprint()
	reach := func(sizes ...int64) {
		for _, size := range sizes {
			if err != nil || size <= seen.size {
				continue
			}
			if err = seen.readTo(text, size); l.marks[seen.mark()] {
				best = seen.mark()
			}
		}
	}
	reach(l.sizes[0]...)
	reach(headSize)
	reach(l.sizes[seen.mark().head]...)
	reach(best.size + 1)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return match{mark: best, whole: seen.size == best.size, opening: seen.opening}, err
}
