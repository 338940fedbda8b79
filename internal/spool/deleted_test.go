package spool

import (
	"os"
	"testing"

	"github.com/downspout-go/downspout/internal/disk"
)

func TestABacklogOutlivesTheDeletionOfItsFolder(t *testing.T) {
	dir := t.TempDir()
	reopen := func() *Spool {
		s, err := Open(disk.OS, dir, 400, Checkpoint{})
		if err != nil {
			t.Fatal(err)
		}
		return s
	}
	write(t, reopen(), "a")
	s := reopen()
	for _, payload := range []string{"b", "c", "d"} {
		write(t, s, payload)
	}
	if err := os.RemoveAll(dir); err != nil {
		t.Fatal(err)
	}
	got, _ := read(t, s, 0)
	expect(t, got, "a", "b", "c", "d")

	if count, err := s.restore(); count != 3 || err != nil {
		t.Fatalf("%d files were restored: %v", count, err)
	}
	write(t, s, "e")
	got, _ = read(t, reopen(), 0) // As after a crash.
	expect(t, got, "a", "b", "c", "d", "e")
}
