package e2e

import (
	"slices"
	"testing"

	"github.com/downspout-go/downspout/internal/dev/chaos"
	"github.com/downspout-go/downspout/internal/dev/servertest"
)

func TestThreeCopiesJoinLeaveFreezeAndDie(t *testing.T) {
	t.Parallel()
	kinds := slices.DeleteFunc(slices.Clone(chaos.FleetFaults), func(f chaos.FleetFault) bool {
		return !slices.Contains([]string{"join-and-leave", "die", "freeze-before-insert", "change-workers"}, f.Name)
	})
	fleet := chaos.Fleet{Binary: binary, Dir: t.TempDir(), Broker: servertest.Kafka(t), Seed: 1, Faults: len(kinds), Kinds: kinds, Progress: t.Output()}
	must(t, fleet.Run(t.Context()))
}
