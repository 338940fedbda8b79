package pipeline

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/downspout-go/downspout/internal/suggest"
	"github.com/downspout-go/downspout/topology"
)

// A Registry knows the types of component that a config may name.
type Registry struct {
	Spouts    map[string]func() topology.Spout
	Bolts     map[string]func() topology.Bolt
	Sinks     map[string]func() topology.Bolt
	Groupings map[string]func(tasks int) topology.Chooser
	// OnlyEmit names the types of bolt whose only effect is their output, which something must therefore read.
	OnlyEmit map[string]bool
}

func (r *Registry) grouping(in input) topology.Grouping {
	if newChooser := r.Groupings[in.Grouping]; newChooser != nil {
		return topology.Custom(newChooser, in.Fields...)
	}
	kind := topology.KindLocalOrShuffle
	if len(in.Fields) > 0 {
		kind = topology.KindFields
	}
	named := topology.GroupingKind(strings.ReplaceAll(strings.ToLower(in.Grouping), "-", "_"))
	return topology.Grouping{Kind: cmp.Or(named, kind), Fields: in.Fields}
}

func (r *Registry) boltsOf(section string) map[string]func() topology.Bolt {
	if section == "sinks" {
		return r.Sinks
	}
	return r.Bolts
}

func (r *Registry) types(section string) []string {
	if section == "spouts" {
		return slices.Sorted(maps.Keys(r.Spouts))
	}
	return slices.Sorted(maps.Keys(r.boltsOf(section)))
}

func (r *Registry) unknownType(kind string, types []string) error {
	if kind == "" {
		return fmt.Errorf("is required; %s", suggest.Hint("", types))
	}
	for _, section := range sections {
		if slices.Contains(r.types(section), kind) && suggest.Nearest(kind, types) == "" {
			return fmt.Errorf("%s belongs under %s", kind, section)
		}
	}
	return fmt.Errorf("there is no type %q; %s", kind, suggest.Hint(kind, types))
}
