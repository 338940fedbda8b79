package checkpoint

import (
	"reflect"
	"testing"

	"github.com/downspout-go/downspout/topology"
)

func TestVersion1sClocksLeaveTheExchangesPositions(t *testing.T) {
	heard := topology.Position{Offset: 9}
	old := &Manifest{Version: 1, Components: map[string]*Component{"exchange": {Positions: map[string]topology.Position{
		"0 from abc": heard,
		"settling":   {Offset: 1},
		"clock of parse in worker 1": {
			Note: `{"component":"parse","worker":1,"generation":2,"progress":30,"hold":40,"idle":true}`,
		},
	}}}}
	parts, err := old.encode()
	if err != nil {
		t.Fatal(err)
	}
	got, _, err := decodeManifest(append(parts[0], parts[1]...))
	want := &Manifest{
		Version: Version, Ran: true, Settling: true,
		Clocks:     []Clock{{Component: "parse", Worker: 1, Generation: 2, Progress: 30, Hold: 40, Idle: true}},
		Components: map[string]*Component{"exchange": {Positions: map[string]topology.Position{"0 from abc": heard}}},
	}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}
