package docs

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestTheArchitecturePageMapsEveryPackage(t *testing.T) {
	page, err := os.ReadFile("architecture.md")
	if err != nil {
		t.Fatal(err)
	}
	_, tables, _ := strings.Cut(string(page), "\n## Packages\n")
	tables, _, _ = strings.Cut(tables, "\n## ")
	var patterns []string
	for _, row := range regexp.MustCompile(`(?m)^\| `+"`"+`[^|]+`).FindAllString(tables, -1) {
		patterns = append(patterns, strings.FieldsFunc(row, func(r rune) bool { return strings.ContainsRune("|`, ", r) })...)
	}
	used := map[string]bool{}
	err = fs.WalkDir(os.DirFS(".."), ".", func(file string, _ fs.DirEntry, err error) error {
		if err != nil || path.Ext(file) != ".go" || strings.Contains(file, "testdata") {
			return err
		}
		folder := path.Dir(file)
		before := len(used)
		matches := slices.DeleteFunc(slices.Clone(patterns), func(pattern string) bool { return !covers(pattern, folder) })
		for _, pattern := range append(matches, folder) {
			used[pattern] = true
		}
		if len(matches) == 0 && len(used) > before {
			t.Errorf("architecture.md does not map %s", folder)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	for _, pattern := range patterns {
		if !used[pattern] {
			t.Errorf("architecture.md maps %s, which does not exist", pattern)
		}
	}
}

// covers is path.Match, where a final ** stands for a folder and all below it.
func covers(pattern, folder string) bool {
	if top, isTree := strings.CutSuffix(pattern, "/**"); isTree {
		return folder == top || strings.HasPrefix(folder, top+"/")
	}
	matches, _ := path.Match(pattern, folder)
	return matches
}
