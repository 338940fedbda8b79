package eventtime

import (
	"slices"
	"time"
)

const (
	// maxStep is how far one row alone can move its partition's time.
	maxStep = int64(30 * time.Second)
	// steadyRows is how many rows in a row must leap further than that before they are believed.
	steadyRows = 8
)

// A reach is how far a partition's event times have come. It depends on the times and their order alone, and not on
// how they were cut into frames, so it is the same from a file as live.
//
// A time from a wrong clock need not be in the future, and then only the rows after it can show that it is wrong.
type reach struct {
	reached int64   // zero until a time has been believed
	leaps   []int64 // the last rows' times, for as long as each is over maxStep past reached
	steps   int     // how many rows have needed no leap since one was last believed on its own
}

// add takes the partition's next time.
func (r *reach) add(at int64) {
	if at <= r.reached+maxStep {
		r.reached = max(r.reached, at)
		r.leaps = r.leaps[:0]
		r.steps++
		return
	}
	r.leaps = append(r.leaps, at)
	if len(r.leaps) < steadyRows {
		return
	}
	// The earliest is believed, and the rows after it are judged again.
	earliest := slices.Index(r.leaps, slices.Min(r.leaps))
	r.reached = r.leaps[earliest]
	later := r.leaps[earliest+1:]
	r.leaps = r.leaps[:0]
	for _, at := range later {
		r.add(at)
	}
}

// settle believes the last row, for a partition from which no more are coming for now.
func (r *reach) settle() {
	if len(r.leaps) > 0 {
		r.reached = r.leaps[len(r.leaps)-1]
		r.steps = 0
		r.leaps = r.leaps[:0]
	}
}

func (r *reach) isSteady() bool { return r.steps >= steadyRows }

// estimate is where the partition most likely stands, for keeping it abreast of others. It is zero if nothing is known.
func (r *reach) estimate() int64 {
	if len(r.leaps) > 0 {
		return slices.Min(r.leaps)
	}
	return r.reached
}
