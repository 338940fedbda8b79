package checkpoint

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"

	"github.com/downspout-go/downspout/topology"
)

// A spout that follows thousands of files has a position for each, and few change. Those are written once, as a base
// record, and each manifest has only what differs from that. In memory a Component always has them all.
const (
	manyPositions = 512
	// rebaseShare divides their number to give how many may differ before a new base is written.
	rebaseShare = 16
)

type positionBase struct {
	copies    []*Ref
	positions map[string]topology.Position
}

// pack returns the manifest as it is written, and writes any new base that it needs.
func (s *Store) pack(manifest *Manifest) (*Manifest, error) {
	packed := *manifest
	packed.Components = maps.Clone(manifest.Components)
	bases := map[string]positionBase{}
	for name, component := range manifest.Components {
		if len(component.Positions) < manyPositions {
			continue
		}
		base := s.bases[name]
		differences := base.differences(component)
		if len(differences.Positions)+len(differences.Forgotten) > len(component.Positions)/rebaseShare {
			var err error
			if base, err = s.writeBase(component.Positions); err != nil {
				return nil, err
			}
			differences = base.differences(component)
		}
		bases[name] = base
		packed.Components[name] = differences
	}
	s.bases = bases
	return &packed, nil
}

// differences returns the component with only the positions that the base does not have.
func (b positionBase) differences(whole *Component) *Component {
	component := *whole
	component.Base = b.copies
	component.Positions = map[string]topology.Position{}
	for key, position := range whole.Positions {
		if old, found := b.positions[key]; !found || old != position {
			component.Positions[key] = position
		}
	}
	for key := range b.positions {
		if _, found := whole.Positions[key]; !found {
			component.Forgotten = append(component.Forgotten, key)
		}
	}
	return &component
}

// writeBase writes the positions twice, as the manifest is, since losing them would read every file again.
func (s *Store) writeBase(positions map[string]topology.Position) (positionBase, error) {
	text, err := json.Marshal(positions)
	if err != nil {
		return positionBase{}, err
	}
	blob := s.NewAheadBlob()
	return positionBase{copies: []*Ref{blob.Add(text), blob.Add(text)}, positions: positions}, s.saveBlob(blob)
}

// unpack gives each component of a manifest that was read all of its positions.
func (s *Store) unpack(manifest *Manifest) error {
	for name, component := range manifest.Components {
		if component.Base == nil {
			continue
		}
		text, err := s.read(component.Base[0])
		if errors.Is(err, ErrDamaged) {
			text, err = s.read(component.Base[1])
		}
		var positions map[string]topology.Position
		if err == nil {
			err = json.Unmarshal(text, &positions)
		}
		if err != nil {
			return fmt.Errorf("the positions of %q: %w", name, err)
		}
		maps.Copy(positions, component.Positions)
		for _, key := range component.Forgotten {
			delete(positions, key)
		}
		component.Positions = positions
		component.Base, component.Forgotten = nil, nil
	}
	return nil
}
