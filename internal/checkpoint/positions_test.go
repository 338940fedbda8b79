package checkpoint

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"testing"

	"github.com/downspout-go/downspout/internal/disk"
	"github.com/downspout-go/downspout/topology"
)

func TestACheckpointOfManyPositionsWritesWhatChanged(t *testing.T) {
	root := t.TempDir()
	store := New(dir{disk.OS, root})
	last, err := store.Recover(&Manifest{Version: Version})
	if err != nil {
		t.Fatal(err)
	}
	positions := map[string]topology.Position{}
	// save returns the size of the manifest and the names of the records.
	save := func(change func()) (size int64, records []string) {
		t.Helper()
		positions = maps.Clone(positions)
		change()
		draft := store.NewDraft(last)
		draft.Component("files").Positions = positions
		if err := store.Save(draft); err != nil {
			t.Fatal(err)
		}
		loaded, _, err := New(dir{disk.OS, root}).Load()
		if err != nil || !maps.Equal(loaded.Components["files"].Positions, positions) {
			t.Fatalf("the positions did not come back: %v", err)
		}
		info, _ := os.Stat(filepath.Join(root, manifestName))
		records, _ = filepath.Glob(filepath.Join(root, recordsFolder, "*"))
		return info.Size(), records
	}
	moveAll := func() {
		for i := range 4000 {
			key := fmt.Sprint("file ", i)
			positions[key] = topology.Position{Offset: positions[key].Offset + 1}
		}
	}
	_, first := save(moveAll)
	base, err := os.OpenFile(first[0], os.O_WRONLY, 0)
	if err == nil {
		_, err = base.WriteString("damage to the first copy")
		_ = base.Close()
	}
	if err != nil {
		t.Fatal(err)
	}
	size, same := save(func() {
		positions["file 7"] = topology.Position{Offset: 99}
		delete(positions, "file 8")
	})
	if size > 2000 || len(same) != 1 || same[0] != first[0] {
		t.Errorf("two changes wrote a manifest of %d bytes, and the records %v after %v", size, same, first)
	}
	if size, next := save(moveAll); size > 2000 || len(next) != 1 || next[0] == first[0] {
		t.Errorf("changing them all wrote a manifest of %d bytes, and the records %v after %v", size, next, first)
	}
	if _, none := save(func() { positions = map[string]topology.Position{"one": {Offset: 1}} }); len(none) > 0 {
		t.Errorf("the records %v are left", none)
	}
}
