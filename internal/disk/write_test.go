package disk

import (
	"bytes"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"
)

func TestFilesOfEverySizeComeBackWhole(t *testing.T) {
	data, path := make([]byte, 2*chunkSize+blockSize), filepath.Join(t.TempDir(), "file")
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	for _, size := range []int{0, 1, chunkSize - 1, chunkSize, chunkSize + 1, chunkSize + blockSize, len(data) - 1} {
		if err := WriteFile(OS, path, slices.Collect(slices.Chunk(data[:size], 70_001))...); err != nil {
			t.Fatal(err)
		}
		if got, err := ReadFile(OS, path); err != nil || !bytes.Equal(got, data[:size]) {
			t.Errorf("%d bytes came back as %d, %v", size, len(got), err)
		}
	}
}
