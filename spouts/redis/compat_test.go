//go:build compat

package redis

import (
	"os/exec"
	"testing"

	"github.com/downspout-go/downspout/internal/dev/devserver"
)

// TestCompatRedisVersions runs the tests of everything that uses Redis on each of these servers.
// make test runs them on the redis-server that is on the PATH.
func TestCompatRedisVersions(t *testing.T) {
	for _, server := range []struct{ program, version string }{
		{"redis-server", "7.4.7"},
		{"redis-server", "8.8.0"},
		{"valkey-server", "9.1.0"},
	} {
		t.Run(server.program+"-"+server.version, func(t *testing.T) {
			program, err := devserver.InstallRedis(t.Context(), server.program, server.version)
			must(t, err)
			version, err := exec.Command(program, "--version").Output()
			must(t, err)
			t.Logf("%s", version)
			t.Setenv(devserver.RedisVariable, program)
			for _, suite := range [][]string{
				{"./spouts/redis"},
				{"./sinks/redis"},
				{"./bolts/lookup", "-run=Redis"},
				{"./service/internal/cluster", "-run=Lease"},
			} {
				cmd := exec.CommandContext(t.Context(), "go", append([]string{"test", "-vet=off", "-count=1"}, suite...)...)
				cmd.Dir = "../.."
				if output, err := cmd.CombinedOutput(); err != nil {
					t.Errorf("%s: %v\n%s", suite[0], err, output)
				}
			}
		})
	}
}
