package eventtime

import (
	"slices"
	"testing"
	"time"

	"github.com/downspout-go/downspout/tuple"
)

// seconds returns times in the past, as Unix nanoseconds.
func seconds(after ...int64) (times []int64) {
	for _, s := range after {
		times = append(times, (1e9+s)*int64(time.Second))
	}
	return times
}

func steadyAtZero() *sourceClock {
	return &sourceClock{reach: reach{reached: seconds(0)[0]}}
}

func TestWhichTimesAreBelieved(t *testing.T) {
	for name, c := range map[string]struct {
		times            []int64
		reached, settled int64
	}{
		"small steps":                    {seconds(30, 60, 50), 60, 60},
		"a stray":                        {seconds(1, 3600, 2), 2, 2},
		"strays that are never together": {seconds(3600, 1, 3601, 2, 3602, 3), 3, 3},
		"a last row that leaps":          {seconds(1, 3600), 1, 3600},
		"a stray among leaps":            {seconds(100, 9000, 200), 0, 200},
		"eight after a gap":              {seconds(502, 501, 503, 9000, 504, 505, 506, 507), 507, 507},
		"sparse rows":                    {seconds(100, 200, 300, 400, 500, 600, 700, 800, 900), 200, 900},
	} {
		r := steadyAtZero()
		for _, at := range c.times {
			r.add(at)
		}
		reached := r.reached
		r.settle()
		if got, want := []int64{reached, r.reached}, seconds(c.reached, c.settled); !slices.Equal(got, want) {
			t.Errorf("%s: before and after a pause the partition is at %v, want %v", name, got, want)
		}
	}
}

func TestDisorderDoesNotDependOnWhereFramesEnd(t *testing.T) {
	times := seconds(10, 5, 3600, 20, -100, 21)
	want := []time.Duration{0, 5 * time.Second, 0, 0, 120 * time.Second, 0}
	for size := 1; size <= len(times); size++ {
		clock := steadyAtZero()
		var got []time.Duration
		for frame := range slices.Chunk(times, size) {
			disorder := make([]time.Duration, len(frame))
			copy(disorder, clock.follow(frame, tuple.Sequence(len(frame)), int64(1+len(got))))
			got = append(got, disorder...)
		}
		if !slices.Equal(got, want) {
			t.Errorf("in frames of %d the disorder is %v, want %v", size, got, want)
		}
	}
}

func TestARowIsNeverJudgedByThoseThatOvertookIt(t *testing.T) {
	clock := steadyAtZero()
	clock.follow(seconds(10, 30), []int32{0, 2}, 2)
	if disorder := clock.follow(seconds(20), []int32{1}, 2); disorder != nil {
		t.Errorf("a row from another part of the frame has the disorder %v", disorder)
	}
	if disorder := clock.follow(seconds(5), []int32{7}, 1); disorder != nil {
		t.Errorf("a row from an earlier frame has the disorder %v", disorder)
	}
}

func TestSelectedRowsKeepTheirDisorder(t *testing.T) {
	got := Order{Number: 3, Disorder: []time.Duration{1, 2, 3}}.Select([]int32{2, tuple.NoParent, 0})
	if got.Number != 3 || !slices.Equal(got.Disorder, []time.Duration{3, 0, 1}) {
		t.Errorf("got %v", got)
	}
}
