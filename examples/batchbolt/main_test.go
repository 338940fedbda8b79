package main

import (
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
)

// The clock is fake, so that no tick comes early on a slow machine.
func TestOutput(t *testing.T) {
	printed, err := os.Create(filepath.Join(t.TempDir(), "stdout"))
	if err != nil {
		t.Fatal(err)
	}
	defer printed.Close()
	synctest.Test(t, func(*testing.T) {
		defer func(stdout *os.File) { os.Stdout = stdout }(os.Stdout)
		os.Stdout = printed
		main()
	})
	const want = "wrote 1 to 100 by count\nwrote 101 to 200 by count\nwrote 201 to 250 by tick\n250 acked\n"
	if got, err := os.ReadFile(printed.Name()); string(got) != want {
		t.Errorf("printed %q, %v", got, err)
	}
}
