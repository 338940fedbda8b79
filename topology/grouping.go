package topology

import (
	"fmt"
	"slices"

	"github.com/downspout-go/downspout/internal/suggest"
	"github.com/downspout-go/downspout/tuple"
)

// A Grouping decides which of a bolt's tasks get each tuple of a stream.
type Grouping struct {
	Kind   GroupingKind
	Fields []string
}

// GroupingKind is a grouping's name in a config.
type GroupingKind string

// The kinds of grouping.
const (
	KindLocalOrShuffle GroupingKind = "local_or_shuffle"
	KindShuffle        GroupingKind = "shuffle"
	KindFields         GroupingKind = "fields"
)

// LocalOrShuffle hands whole frames to the task with the least waiting. It is the cheapest grouping.
func LocalOrShuffle() Grouping { return Grouping{Kind: KindLocalOrShuffle} }

// Shuffle spreads each sender's tuples evenly, to within one.
func Shuffle() Grouping { return Grouping{Kind: KindShuffle} }

// Fields sends tuples with the same values in the named fields to the same task.
func Fields(names ...string) Grouping { return Grouping{Kind: KindFields, Fields: names} }

func (g Grouping) validate(schema *tuple.Schema) error {
	kinds := []string{string(KindLocalOrShuffle), string(KindShuffle), string(KindFields)}
	switch keyed := g.Kind == KindFields; {
	case !slices.Contains(kinds, string(g.Kind)):
		return fmt.Errorf("there is no grouping %q; %s", g.Kind, suggest.Hint(string(g.Kind), kinds))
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
