package engine

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/downspout-go/downspout/internal/checkpoint"
	"github.com/downspout-go/downspout/internal/disk"
	"github.com/downspout-go/downspout/internal/suggest"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
)

// Saved is a state, local or shared, as of its last checkpoints. It can be read while engines run on it.
type Saved struct {
	workers []savedWorker
	shared  bool
}

type savedWorker struct {
	store    *checkpoint.Store
	manifest *checkpoint.Manifest
}

func openStores(ctx context.Context, state string) (stores []*checkpoint.Store, shared bool, err error) {
	blobs, err := checkpoint.Open(ctx, disk.OS, state)
	if err != nil {
		return nil, false, err
	}
	return checkpoint.Stores(blobs)
}

// OpenSaved reads a state. One that does not exist is empty. Its methods stop working when ctx ends.
func OpenSaved(ctx context.Context, state string) (*Saved, error) {
	stores, shared, err := openStores(ctx, state)
	saved := &Saved{shared: shared, workers: make([]savedWorker, len(stores))}
	for i := 0; i < len(stores) && err == nil; i++ {
		saved.workers[i].store = stores[i]
		saved.workers[i].manifest, _, err = stores[i].Load()
	}
	if err != nil {
		return nil, option.Errorf("state", "%s: %w", state, err)
	}
	return saved, nil
}

// merged returns what all workers have saved of each component.
func (s *Saved) merged() map[string]*checkpoint.Component {
	merged := map[string]*checkpoint.Component{}
	for i, worker := range s.workers {
		for name, saved := range worker.manifest.Components {
			if merged[name] == nil {
				merged[name] = &checkpoint.Component{Positions: map[string]topology.Position{}, States: map[string]checkpoint.State{}}
			}
			all := merged[name]
			maps.Copy(all.Positions, saved.Positions)
			all.Batches = append(all.Batches, saved.Batches...)
			all.Held = append(all.Held, saved.Held...)
			for stateName, state := range saved.States {
				all.States[fmt.Sprint(stateName, i)] = state
			}
		}
	}
	return merged
}

// SavedComponent is what a checkpoint holds of one component.
type SavedComponent struct {
	Name      string
	Summary   string
	Positions map[string]topology.Position
}

// Components returns the components that have something saved, by name.
func (s *Saved) Components() []SavedComponent {
	var components []SavedComponent
	merged := s.merged()
	for _, name := range slices.Sorted(maps.Keys(merged)) {
		if saved := merged[name]; !saved.IsEmpty() {
			components = append(components, SavedComponent{Name: name, Summary: saved.Summary(), Positions: saved.Positions})
		}
	}
	return components
}

// DropState discards a component's positions, keyed state and held tuples, and its undelivered batches
// too if batches is set. It returns what it dropped. Nothing may be running on the state: if it is shared,
// a worker that is gets fenced, and starts again.
func DropState(ctx context.Context, state, component string, batches bool) (string, error) {
	s, err := OpenSaved(ctx, state)
	if err != nil {
		return "", err
	}
	merged := s.merged()
	dropped := merged[component]
	if dropped == nil || dropped.IsEmpty() {
		return "", fmt.Errorf("nothing is saved for %q; %s", component, suggest.Hint(component, slices.Collect(maps.Keys(merged))))
	}
	if !batches {
		whole := dropped.Summary()
		dropped.Batches = nil
		if dropped.IsEmpty() {
			return "", fmt.Errorf("%q has only %s, which the next run delivers; add --batches to lose them", component, whole)
		}
	}
	if !s.shared {
		lock, err := lockState(state)
		if err != nil {
			return "", err
		}
		defer lock.Close()
	}
	for _, worker := range s.workers {
		if err := worker.drop(component, batches); err != nil {
			return "", err
		}
	}
	return dropped.Summary(), nil
}

func (w savedWorker) drop(component string, batches bool) error {
	if err := w.store.Claim(); err != nil {
		return err
	}
	manifest, _, err := w.store.Load()
	if err != nil || manifest.Components[component] == nil {
		return err
	}
	kept := new(checkpoint.Component)
	if !batches {
		kept.Batches = manifest.Components[component].Batches
	}
	manifest.Components[component] = kept
	_, err = w.store.Recover(manifest)
	return err
}
