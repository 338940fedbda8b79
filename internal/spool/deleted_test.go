package spool

import (
	"testing"

	"github.com/downspout-go/downspout/internal/dev/disktest"
)

func TestTheSegmentBeingWrittenIsReadBeforeItIsRestored(t *testing.T) {
	fsys := disktest.New()
	s := open(t, fsys, 1<<20, Checkpoint{})
	write(t, s, "a", "b")
	if err := fsys.Remove(s.last().path); err != nil {
		t.Fatal(err)
	}
	got, _ := read(t, s, 0)
	expect(t, got, "a", "b")
}
