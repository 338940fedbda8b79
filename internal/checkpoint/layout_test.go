package checkpoint

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/downspout-go/downspout/internal/disk"
)

func openShared(t *testing.T, mode fs.FileMode) (blobs Blobs, root string) {
	t.Helper()
	root = t.TempDir()
	if err := os.Chmod(root, mode); err != nil {
		t.Fatal(err)
	}
	blobs, err := Open(t.Context(), disk.OS, "file://"+root)
	if err != nil {
		t.Fatal(err)
	}
	return blobs, root
}

func TestCopiesThatStartTogetherAgreeOnOneLayout(t *testing.T) {
	for range 20 {
		blobs, _ := openShared(t, 0o700)
		var starts errgroup.Group
		for range 8 {
			starts.Go(func() error { return Arrange(blobs, 3) })
		}
		if err := starts.Wait(); err != nil {
			t.Fatal(err)
		}
		if stores, _, err := Stores(blobs); err != nil || len(stores) != 3 || stores[0].Generation() != 1 {
			t.Fatalf("got %d stores, %v", len(stores), err)
		}
	}
}

func TestASharedDirectoryGivesItsGroupTheRightsThatItHasItself(t *testing.T) {
	for mode, want := range map[fs.FileMode][2]fs.FileMode{0o770: {0o770, 0o660}, 0o755: {0o700, 0o600}} {
		blobs, root := openShared(t, mode)
		if err := blobs.Put("a/b/c", Parts([]byte("text"))); err != nil {
			t.Fatal(err)
		}
		for path, want := range map[string]fs.FileMode{"a": want[0], "a/b": want[0], "a/b/c": want[1]} {
			info, err := os.Stat(filepath.Join(root, path))
			if err != nil || info.Mode().Perm() != want {
				t.Errorf("under a directory of mode %v, %s is %v, %v; want %v", mode, path, info.Mode(), err, want)
			}
		}
	}
}
