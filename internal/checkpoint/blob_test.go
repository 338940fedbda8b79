package checkpoint

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/downspout-go/downspout/internal/disk"
	"github.com/downspout-go/downspout/tuple"
)

func TestACompressedBlobIsSmallAndDamageCostsOneRecord(t *testing.T) {
	frame := tuple.MustSchema(tuple.Field{Name: "id", Type: tuple.Int}, tuple.Field{Name: "agent", Type: tuple.String}).NewFrame()
	for id := range 1000 {
		frame.Column(0).AppendInt(int64(id))
		frame.Column(1).AppendString(fmt.Sprint("Mozilla/5.0 (X11; Linux x86_64) Firefox/", id%7))
		frame.EndRow(tuple.NoParent)
	}
	root := t.TempDir()
	store := New(dir{disk.OS, root})
	blob := store.NewAheadBlob()
	blob.Compressed = true
	text := strings.Repeat("state ", 100)
	first, plain, last := blob.AddRows(frame, 0, 400), blob.Add([]byte(text)), blob.AddRows(frame, 400, 1000)
	if err := store.WriteAhead(blob); err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(root, recordsFolder, first.blobName())
	stored, err := os.ReadFile(path)
	if err != nil || len(stored) > frame.Size(0, 1000)/10 {
		t.Fatalf("%d bytes were saved as %d: %v", frame.Size(0, 1000), len(stored), err)
	}
	stored[5]++
	if err := os.WriteFile(path, stored, 0o600); err != nil {
		t.Fatal(err)
	}

	if _, err := store.Read(first); !errors.Is(err, ErrDamaged) {
		t.Errorf("the damaged record gave %v", err)
	}
	if data, err := store.Read(plain); string(data) != text {
		t.Errorf("the plain record gave %q, %v", data, err)
	}
	data, err := store.Read(last)
	rows, err := Record{Data: data, Err: err}.Frame(nil)
	if err != nil || rows.Len() != 600 || len(data) != last.Size {
		t.Fatalf("the last record did not come back whole: %v", err)
	}
	for row := range rows.Len() {
		if got, want := rows.Tuple(row).AppendJSON(nil), frame.Tuple(400+row).AppendJSON(nil); string(got) != string(want) {
			t.Fatalf("got %s, want %s", got, want)
		}
	}
}
