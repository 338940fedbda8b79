//go:build samplelogs

package e2e

import (
	"os"
	"path/filepath"
	"testing"
)

func TestRealLog(t *testing.T) {
	t.Parallel()
	lines := readLines(t, filepath.Join(os.Getenv("DOWNSPOUT_SAMPLE_LOGS"), "apache-combined.log"))
	if len(lines) != 10_000 {
		t.Fatalf("the sample has %d lines", len(lines))
	}
	testShippedConfigs(t, lines)
	t.Run("nginx", func(t *testing.T) { testNginx(t, lines) })
}
