package examples_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"testing"
)

// Go refuses another module the internal packages, so this shows that the examples need none.
func TestTheExamplesBuildInAnotherModule(t *testing.T) {
	const module = "github.com/downspout-go/downspout"
	root, err := filepath.Abs("..")
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS(".")); err != nil {
		t.Fatal(err)
	}
	race := "-race=false" // Building as the tests were built spares compiling every library again.
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		race = "-race"
	}
	for _, command := range [][]string{
		{"cp", filepath.Join(root, "go.mod"), filepath.Join(root, "go.sum"), "."},
		{"go", "mod", "edit", "-module=example.com/outside", "-require=" + module + "@v0.0.0", "-replace=" + module + "=" + root},
		{"go", "list", "-export", race, "./..."}, // Compiles, without the cost of linking.
	} {
		cmd := exec.CommandContext(t.Context(), command[0], command[1:]...)
		cmd.Dir, cmd.Env = dir, append(os.Environ(), "GOWORK=off")
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v: %v\n%s", command, err, output)
		}
	}
}
