package eventtime

import (
	"slices"
	"time"
)

// A quiet is a time in which every partition above a component is idle.
type quiet struct {
	since time.Time // zero if there is none now
	from  int64     // where event time stood then
}

// patience returns after how much quiet the component's time goes on with the wall clock, or zero for never.
// A bolt that holds tuples back must go on for the sake of one below it.
func (c *Clock) patience() time.Duration {
	own, below := c.component.Idle()
	if below > 0 && c.holdsBack && (own == 0 || below < own) {
		return below
	}
	return own
}

// passQuietTime moves the progress on by as long as the input has been quiet, once that is long enough.
// It does not jump to the present, so an old log that is still being copied keeps its place.
func (c *Clock) passQuietTime() {
	patience := c.patience()
	isEnding := c.clocks.Draining || c.clocks.run.Stopping.Err() != nil // Nobody is listening for more.
	if patience == 0 || isEnding || !c.idle || c.progress == StartOfTime {
		c.quiet = quiet{}
		return
	}
	now := time.Now()
	if c.quiet.since.IsZero() {
		c.quiet = quiet{since: now, from: max(c.progress, c.given)}
	}
	// A partition had been quiet for idleAfter when it became idle. One that has ended is idle at once, so there
	// is a further second for a finite input to finish in.
	if lasted := now.Sub(c.quiet.since) + idleAfter; lasted >= max(patience, idleAfter+time.Second) {
		c.progress = max(c.progress, min(c.quiet.from+int64(lasted), now.UnixNano()))
	}
}

// movesWhenQuiet reports whether any component needs waves even when no tuples come.
func (cs *Clocks) movesWhenQuiet() bool {
	return slices.ContainsFunc(cs.all, func(c *Clock) bool {
		own, _ := c.component.Idle()
		return own > 0
	})
}
