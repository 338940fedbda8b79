package rows

// Unfinished is the error of a bolt that has processed the rows of a frame before Row, and must wait before it
// can go on. What it has emitted stands, and the engine gives it the other rows again.
type Unfinished struct {
	Row   int
	Cause error
}

func (u *Unfinished) Error() string { return u.Cause.Error() }
func (u *Unfinished) Unwrap() error { return u.Cause }
