package sample_test

import (
	"fmt"
	"testing"

	"github.com/downspout-go/downspout/bolts/internal/bolttest"
	"github.com/downspout-go/downspout/bolts/sample"
	"github.com/downspout-go/downspout/topologytest"
)

// kept returns how often each of 2,000 users with three tuples comes out, and under "" those of 2,000 with none.
func kept(t *testing.T, bolt *sample.Bolt) map[string]int {
	var lines []string
	for i := range 6000 {
		if lines = append(lines, fmt.Sprintf(`{"user":%d}`, i%2000)); i < 2000 {
			lines = append(lines, "{}")
		}
	}
	p, counts := bolttest.JSON(bolt, "user", lines...), map[string]int{}
	topologytest.Run(t, p.Topology)
	for _, user := range p.Sink.Strings("user") {
		counts[user]++
	}
	return counts
}

func TestKeysAreKeptWhole(t *testing.T) {
	tenth, half := kept(t, &sample.Bolt{Rate: 0.1, By: []string{"user"}}), kept(t, &sample.Bolt{Rate: 0.5, By: []string{"user"}})
	// The bounds are over seven standard deviations away.
	if len(tenth) < 100 || len(tenth) > 300 || half[""] < 800 || half[""] > 1200 {
		t.Errorf("a tenth has %d users, and half has %d tuples with none", len(tenth), half[""])
	}
	for user, count := range tenth {
		if user != "" && (count != 3 || half[user] != 3) {
			t.Errorf("user %s has %d tuples in a tenth, and %d in half", user, count, half[user])
		}
	}
}

func TestWithoutAKey(t *testing.T) {
	if counts := kept(t, &sample.Bolt{Rate: 1}); len(counts) != 2001 || counts[""] != 2000 {
		t.Errorf("a rate of 1 kept %d users", len(counts))
	}
	if n := kept(t, &sample.Bolt{Rate: 0.5})[""]; n < 800 || n > 1200 {
		t.Errorf("half of 2000 is %d", n)
	}
}

func TestMistakes(t *testing.T) {
	bolttest.Combined(&sample.Bolt{Rate: 10}).IsRefused(t, "write 0.1 to keep 10%")
	bolttest.Combined(&sample.Bolt{Rate: 0.1, By: []string{"remote_adr"}}).IsRefused(t, `did you mean "remote_addr"?`)
}
