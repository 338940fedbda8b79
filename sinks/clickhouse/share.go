package clickhouse

import (
	"errors"
	"slices"

	"github.com/downspout-go/downspout/topology"
)

// A share is the rows of a batch that go to one shard, or to one tenant's table.
type share struct {
	destination string
	rows        []int // their numbers in the batch
	err         error // nil once they have landed
}

// errBehind is the error of a share that was not sent, since older rows wait for its destination.
var errBehind = errors.New("older rows wait for the destination")

// hasFailed is false for a share that has landed, or that the destination has asked to have changed.
func (s share) hasFailed() bool { return s.err != nil && !errors.As(s.err, new(*topology.Refusal)) }

// outcome joins the answers for a batch's shares. Rows that have landed leave the batch, and those whose destination
// has failed stall. Only when no other rows are left is a batch split under new tokens.
func outcome(shares []share, rows int) error {
	if !slices.ContainsFunc(shares, func(s share) bool { return s.err != nil }) {
		return nil
	}
	joint := &topology.Refusal{Rejected: map[int]error{}}
	parts := make([]int, rows)
	for _, s := range shares {
		refusal, refused := errors.AsType[*topology.Refusal](s.err)
		switch {
		case refused:
			for i, row := range s.rows {
				if reason := refusal.Rejected[i]; reason != nil {
					joint.Rejected[row] = reason
				} else if refusal.Parts != nil {
					parts[row] = refusal.Parts[i]
				}
			}
		case s.err != nil:
			joint.Stalls = withStall(joint.Stalls, s)
		default:
			if joint.Delivered == nil {
				joint.Delivered = make([]bool, rows)
			}
			for _, row := range s.rows {
				joint.Delivered[row] = true
			}
		}
	}
	if joint.Delivered == nil && len(joint.Rejected)+len(joint.Stalls) == 0 {
		joint.Parts = parts
	}
	return joint
}

// withStall adds a share to the stall of its destination. A shard that replaces another has two shares.
func withStall(stalls []topology.Stall, s share) []topology.Stall {
	i := slices.IndexFunc(stalls, func(stall topology.Stall) bool { return stall.Destination == s.destination })
	if i < 0 {
		i = len(stalls)
		stalls = append(stalls, topology.Stall{Destination: s.destination})
	}
	stalls[i].Rows = append(stalls[i].Rows, s.rows...)
	if !errors.Is(s.err, errBehind) {
		stalls[i].Err = s.err
	}
	return stalls
}
