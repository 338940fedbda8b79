package plan

import (
	"errors"
	"fmt"
	"slices"

	"github.com/downspout-go/downspout/internal/suggest"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

var groupingKinds = []string{
	string(topology.KindLocalOrShuffle), string(topology.KindShuffle), string(topology.KindFields),
	string(topology.KindPartialKey), string(topology.KindAll), string(topology.KindGlobal),
	string(topology.KindNone), string(topology.KindDirect),
}

// reachesOtherWorkers reports whether the grouping reaches a bolt's tasks in other workers.
func reachesOtherWorkers(g topology.Grouping) bool {
	return g.Kind != topology.KindLocalOrShuffle && g.Kind != topology.KindNone
}

func checkGrouping(g topology.Grouping, schema *tuple.Schema, directStream bool) error {
	keyed := g.Kind == topology.KindFields || g.Kind == topology.KindPartialKey
	switch {
	case directStream && g.Kind != topology.KindDirect:
		return errors.New("the stream is direct, so it needs the direct grouping")
	case !directStream && g.Kind == topology.KindDirect:
		return errors.New("the direct grouping needs a stream that is declared direct")
	case g.Kind == topology.KindCustom && g.NewChooser != nil:
	case !slices.Contains(groupingKinds, string(g.Kind)):
		return fmt.Errorf("there is no grouping %q; %s", g.Kind, suggest.Hint(string(g.Kind), groupingKinds))
	case keyed && len(g.Fields) == 0:
		return fmt.Errorf("%s needs at least one field", g.Kind)
	case !keyed && len(g.Fields) > 0:
		return fmt.Errorf("%s takes no fields; write grouping: fields", g.Kind)
	}
	for _, name := range g.Fields {
		if _, err := schema.Lookup(name); err != nil {
			return err
		}
	}
	return nil
}
