package filter_test

import (
	"fmt"
	"testing"

	"github.com/downspout-go/downspout/bolts/filter"
	"github.com/downspout-go/downspout/bolts/internal/bolttest"
)

func TestKeepsDropsAndRejects(t *testing.T) {
	run := bolttest.JSON(&filter.Bolt{When: `took > 1 && referer != "x"`}, "id",
		`{"id":1,"took":2}`, `{"id":2,"took":"0.5"}`, `{"id":3}`, `{"id":4,"took":"-"}`, `{"id":5,"took":"long"}`, `{"id":6,"took":"10"}`,
	).Gives(t, []string{`{"id":"1"}`, `{"id":"6"}`}, `took: "long" is not a number`)
	if got := run.Meter(bolttest.Name, "dropped_total"); got != 3 {
		t.Errorf("counted %d as dropped", got)
	}
}

// Rows are copied by runs or one by one, as suits how many are dropped.
func TestLongAndShortRuns(t *testing.T) {
	for _, every := range []int{2, 50} {
		var lines, want []string
		for i := range 5000 {
			line := fmt.Sprintf(`{"remote_addr":"10.0.0.%d","n":"%d","s":%s}`, i%256, i, []string{`"a"`, "null", `"bc"`}[i%3])
			if lines = append(lines, line); i%every != 0 {
				want = append(want, line)
			}
		}
		bolttest.JSON(&filter.Bolt{When: fmt.Sprintf("n %% %d != 0", every)}, "remote_addr n s", lines...).Gives(t, want)
	}
}

func TestMistakes(t *testing.T) {
	bolttest.Combined(&filter.Bolt{When: "stauts > 1"}, "path").IsRefused(t, `did you mean "status"?`)
	bolttest.Combined(&filter.Bolt{When: "status"}).IsRefused(t, "when: at character 1 of `status`: `status` is int, but is used as bool")
}
