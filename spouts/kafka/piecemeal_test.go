package kafka

import (
	"bufio"
	"bytes"
	"testing"
)

// Whatever a batch holds, its pieces come to an end, and leave the position after it.
func FuzzPiecemeal(f *testing.F) {
	f.Add(encodeBatch(0, 2, "one", "two").Records, int16(2))
	f.Add([]byte{0xff, 0xff, 0xff, 0x7f, 0}, int16(1))
	f.Fuzz(func(t *testing.T, records []byte, count int16) {
		m := &piecemeal{cursor: &cursor{partition: &partition{goal: noGoal}}, batch: encodeBatch(0, 10), left: int32(count)}
		m.records = bufio.NewReader(bytes.NewReader(records))
		for {
			piece, last := m.next()
			if last && piece.next != 10 {
				t.Fatalf("the last piece ends at %d", piece.next)
			}
			if last {
				return
			}
		}
	})
}
