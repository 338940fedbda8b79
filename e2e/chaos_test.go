package e2e

import (
	"slices"
	"testing"

	"github.com/downspout-go/downspout/internal/dev/chaos"
)

func TestEveryKindOfFaultOnce(t *testing.T) {
	t.Parallel()
	const seed = 1
	verdict, err := chaos.Run(t.Context(), chaos.Options{
		Binary: binary, Dir: t.TempDir(), Seed: seed, Faults: len(chaos.Faults), Kinds: chaos.Faults, Progress: t.Output(),
	})
	must(t, err)
	if t.Logf("seed %d\n%s", seed, verdict); !verdict.OK() || verdict.Kafka == 0 || verdict.PubSub == 0 {
		t.Fail()
	}
}

func TestTheCheckerFailsWithoutTokens(t *testing.T) {
	t.Parallel()
	replyCut := slices.DeleteFunc(slices.Clone(chaos.Faults), func(f chaos.Fault) bool { return f.Name != "reply-cut" })
	verdict, err := chaos.Run(t.Context(), chaos.Options{
		Binary: binary, Dir: t.TempDir(), Seed: 1, Faults: 3, Kinds: replyCut, NoDeduplication: true, Progress: t.Output(),
	})
	must(t, err)
	if verdict.OK() || len(verdict.Doubled) == 0 || len(verdict.ViewDiffers) == 0 || len(verdict.Lost) > 0 {
		t.Errorf("want rows doubled in the table and the view, and none lost:\n%s", verdict)
	}
}
