package rows

import "github.com/downspout-go/downspout/tuple"

// Unfinished is the error of a bolt that has processed the rows of a frame before Row, and must wait before it
// can go on. What it has emitted stands, and the engine gives it the other rows again.
type Unfinished struct {
	Row   int
	Cause error
}

func (u *Unfinished) Error() string { return u.Cause.Error() }
func (u *Unfinished) Unwrap() error { return u.Cause }

// Busy is the Cause of a bolt that works on rows in the background, and is in no trouble.
type Busy struct {
	// Await returns, within a moment, when it is worth calling again. Checkpoints go on meanwhile.
	Await func()
	// Preview is shown each frame that waits behind the unfinished one, once and in order, so that the bolt can
	// begin on it. It must not keep the frame.
	Preview func(*tuple.Frame)
}

func (*Busy) Error() string { return "its calls have not returned yet" }

// WorksAhead reports whether an executor may be [Busy]. Such a one counts on being given the rows that it has begun on
// next, so nothing else may be slipped in.
func WorksAhead(executor any) bool {
	if basic, wraps := executor.(interface{ Unwrap() any }); wraps {
		executor = basic.Unwrap()
	}
	_, worksAhead := executor.(interface{ Preview(*tuple.Frame) })
	return worksAhead
}
