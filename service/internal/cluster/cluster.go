// Package cluster hands a pipeline's workers to the processes that are running it, through a Kafka group or
// a lease in Redis, and carries tuples between workers. It decides only who should run a worker: that two
// never both count is the state store's doing.
package cluster

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"time"
)

// A Member is one process.
type Member struct {
	// Pipeline is the name that Kafka's groups and topics go by, and Identity that of the lease in Redis.
	Pipeline, Identity string
	// ID lasts across restarts on one local directory.
	ID      string
	Started time.Time
	Workers int
	// Timeout is how long the others wait for a member that has gone silent.
	Timeout time.Duration
	Log     *slog.Logger

	holds []int // the workers that it was last given, where the group knows
}

// A Group is where members meet.
type Group interface {
	// Join keeps a member in the group until ctx ends, and then leaves. Each time the group confirms the
	// member's workers, about once a second, it calls assigned. It waits out outages, and returns an error
	// only for a mistake in the config.
	Join(ctx context.Context, member Member, assigned func(workers []int)) error
}

// share divides the workers evenly. What is left over goes to those that hold most, and then to the oldest, so
// that a newcomer to a pipeline of one worker is its standby. Members keep what they can of what they hold,
// since moving a worker means loading its state. It returns each member's by ID.
func share(members []Member, workers int) map[string][]int {
	members = slices.SortedFunc(slices.Values(members), func(a, b Member) int {
		return cmp.Or(cmp.Compare(len(b.holds), len(a.holds)), a.Started.Compare(b.Started), cmp.Compare(a.ID, b.ID))
	})
	shares, given := map[string][]int{}, make([]bool, workers)
	give := func(rank, worker int) {
		id, quota := members[rank].ID, (workers-rank+len(members)-1)/len(members)
		if worker >= 0 && worker < workers && !given[worker] && len(shares[id]) < quota {
			shares[id], given[worker] = append(shares[id], worker), true
			slices.Sort(shares[id])
		}
	}
	for rank, member := range members {
		for _, worker := range member.holds {
			give(rank, worker)
		}
	}
	for worker := range workers {
		for turn := range members {
			give((worker+turn)%len(members), worker)
		}
	}
	return shares
}
