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
	Pipeline string
	// ID lasts across restarts on one local directory.
	ID      string
	Started time.Time
	Workers int
	// Timeout is how long the others wait for a member that has gone silent.
	Timeout time.Duration
	Log     *slog.Logger
}

// A Group is where members meet.
type Group interface {
	// Join keeps a member in the group until ctx ends, and then leaves. Each time the group confirms the
	// member's workers, about once a second, it calls assigned. It waits out outages, and returns an error
	// only for a mistake in the config.
	Join(ctx context.Context, member Member, assigned func(workers []int)) error
}

// share deals the workers out to the members in turn, oldest first, so that a newcomer to a pipeline of one
// worker is its standby. It returns each member's by ID.
func share(members []Member, workers int) map[string][]int {
	members = slices.SortedFunc(slices.Values(members), func(a, b Member) int {
		return cmp.Or(a.Started.Compare(b.Started), cmp.Compare(a.ID, b.ID))
	})
	shares := map[string][]int{}
	for worker := 0; worker < workers && len(members) > 0; worker++ {
		id := members[worker%len(members)].ID
		shares[id] = append(shares[id], worker)
	}
	return shares
}
