package bench

import (
	"context"
	"iter"
	"slices"
	"time"

	"github.com/downspout-go/downspout/internal/dev/devserver"
	"github.com/downspout-go/downspout/internal/dev/rig"
)

// syslog sends the messages over tcp or udp, as fast as Downspout takes them.
func syslog(network string) Opener {
	return func(_ context.Context, _ *site, messages iter.Seq[[]byte]) (*feed, error) {
		var made [][]byte // beforehand, so that making them up does not slow the sender
		for message := range messages {
			made = append(made, slices.Clone(message))
		}
		sender := rig.Syslog{Network: network, Addr: devserver.FreeAddr()}
		return &feed{Source: sender, live: func(ctx context.Context, run *rig.Process) error {
			if err := run.Await(ctx, 10*time.Millisecond, func() error { return sender.Listening(ctx) }); err != nil {
				return err
			}
			return sender.Publish(ctx, slices.Values(made))
		}}, nil
	}
}
