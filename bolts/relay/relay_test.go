package relay_test

import (
	"go/build"
	"strings"
	"testing"
)

func TestAnOutsiderCanCopyTheModelBolts(t *testing.T) {
	for _, name := range []string{"filter", "split"} {
		bolt, err := build.ImportDir("../"+name, 0)
		if err != nil {
			t.Fatal(err)
		}
		for _, path := range bolt.Imports {
			if strings.Contains(path, "/internal/") && !strings.HasSuffix(path, "/expression") {
				t.Errorf("%s imports %s, which a copy could not", name, path)
			}
		}
	}
}
