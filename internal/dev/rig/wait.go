package rig

import (
	"context"
	"errors"
	"time"

	"github.com/downspout-go/downspout/internal/outage"
)

// Patience is a time that only a hang exceeds.
const Patience = 2 * time.Minute

// Await calls check every so often until it passes. It gives up when check has returned the same
// error for longer than Patience.
func Await(ctx context.Context, every time.Duration, check func() error) error {
	var last string
	var since time.Time
	for {
		err := check()
		switch {
		case err == nil:
			return nil
		case err.Error() != last:
			last, since = err.Error(), time.Now()
		case time.Since(since) > Patience:
			return err
		}
		if ended := outage.Sleep(ctx, every); ended != nil {
			return errors.Join(err, ended)
		}
	}
}
