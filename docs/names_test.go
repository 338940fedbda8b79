package docs

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// A name that an author can import is a promise. One that no page or example shows belongs in an internal package.
func TestEveryNameOfTheAuthorsAPIIsShown(t *testing.T) {
	var shown strings.Builder
	for _, page := range []string{"go.md", "components.md", "from-storm.md", "testing.md"} {
		shown.WriteString(strings.Join(regexp.MustCompile("(?s)```.*?```|`[^`]+`").FindAllString(read(t, page), -1), " "))
	}
	words := regexp.MustCompile(`\w+`).FindAllString(shown.String(), -1)
	for _, pkg := range []string{"topology", "tuple", "batching", "option", "topologytest"} {
		names := exportedNames(t, pkg)
		if len(names) == 0 {
			t.Errorf("no names were found in %s", pkg)
		}
		for _, name := range names {
			if !slices.Contains(words, name) {
				t.Errorf("%s.%s is in no page about the Go API; show it in components.md, or hide it", pkg, name)
			}
		}
	}
}

// exportedNames returns those at the top level of a package.
func exportedNames(t *testing.T, pkg string) (names []string) {
	paths, _ := filepath.Glob(filepath.Join("..", pkg, "*.go"))
	for _, path := range slices.DeleteFunc(paths, func(path string) bool { return strings.HasSuffix(path, "_test.go") }) {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		if err != nil {
			t.Fatal(err)
		}
		ast.Inspect(file, func(node ast.Node) bool {
			switch node := node.(type) {
			case *ast.FuncDecl:
				if node.Recv == nil {
					names = append(names, node.Name.Name)
				}
			case *ast.TypeSpec:
				names = append(names, node.Name.Name)
			case *ast.ValueSpec:
				for _, name := range node.Names {
					names = append(names, name.Name)
				}
			default:
				return true
			}
			return false
		})
	}
	return slices.DeleteFunc(names, func(name string) bool { return !token.IsExported(name) })
}
