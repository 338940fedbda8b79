package bench

import (
	"context"
	"crypto/rand"
	"fmt"
	"os/exec"
	"regexp"
	"strings"

	"github.com/downspout-go/downspout/internal/dev/rig"
	"github.com/downspout-go/downspout/internal/dev/workload"
)

// goCases go through the Go API instead of the binary and its config.
var goCases = []Case{
	{Name: "go-prebuilt", Source: kafka(4), Shape: workload.Text, Program: []string{"-per-tuple=false"}},
	{Name: "go-per-tuple", Source: kafka(4), Shape: workload.Text, Program: []string{"-per-tuple"}},
	{Name: "go-structs", Source: kafka(4), Shape: workload.Text, Program: []string{"-structs"}},
	goBenchmarks("go-storm", "WordCount|TrivialCall|Reach", "./examples/wordcount", "./drpc"),
	goBenchmarks("go-parse", "Formats", "./bolts/parse"),
}

func startProgram(binary string, c Case, dir string, feed *feed, url string) (*rig.Process, error) {
	topic, service := feed.Source.(*rig.Topic), &rig.Service{Binary: binary, Dir: dir}
	return service.Exec(append(c.Program, "-name", strings.ToLower(rand.Text()), "-broker", topic.Broker, "-topic", topic.Name, "-clickhouse", url)...)
}

var benchmarkLine = regexp.MustCompile(`(?m)^Benchmark.*`)

// goBenchmarks reports what go test prints, for measures that need no server.
func goBenchmarks(name, pattern string, packages ...string) Case {
	return Case{Name: name, Alone: func(ctx context.Context, _ Options) (string, error) {
		args := append([]string{"test", "-p", "1", "-run", "^$", "-bench", pattern}, packages...)
		output, err := exec.CommandContext(ctx, "go", args...).CombinedOutput()
		if err != nil {
			return "", fmt.Errorf("%w\n%s", err, output)
		}
		return "\n\n    " + strings.Join(benchmarkLine.FindAllString(string(output), -1), "\n    "), nil
	}}
}
