package checkpoint

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/downspout-go/downspout/topology"
)

// Shared state is divided among a number of workers. Each change of that number starts a new layout:
//
//	layouts/G-N           an empty mark for generation G, of N workers
//	layout-G-N/worker-I/  the store of worker I
//
// A worker's first run in a layout takes its share from the layout before, which is deleted once all have.
const layoutsFolder = "layouts"

// A layout of generation 0 is a local store at the root, as a single process leaves it.
type layout struct{ generation, workers int }

func (l layout) name() string { return fmt.Sprintf("%06d-%d", l.generation, l.workers) }

func (l layout) stores(blobs Blobs) []*Store {
	if l.generation == 0 {
		return []*Store{New(blobs)}
	}
	stores := make([]*Store, l.workers)
	for i := range stores {
		stores[i] = &Store{blobs: under{blobs, fmt.Sprintf("layout-%s/worker-%d", l.name(), i)}, shared: true, generation: l.generation}
	}
	return stores
}

// Generation counts the times that the state has been divided among a number of workers.
func (s *Store) Generation() int { return s.generation }

// layouts returns the current layout and the one before it.
func layouts(blobs Blobs) (previous, current layout, err error) {
	entries, err := blobs.List(layoutsFolder)
	for _, entry := range entries {
		var l layout
		if _, err := fmt.Sscanf(entry.Name, "%d-%d", &l.generation, &l.workers); err == nil && l.name() == entry.Name {
			previous, current = current, l
		}
	}
	return previous, current, err
}

// Stores returns the store of each worker, or the only one, and whether the state is laid out to be shared.
func Stores(blobs Blobs) (stores []*Store, shared bool, err error) {
	_, current, err := layouts(blobs)
	return current.stores(blobs), current.generation > 0, err
}

// HasComponent reports whether a component has saved anything, also while the state is being divided anew.
func HasComponent(blobs Blobs, name string) (bool, error) {
	previous, current, err := layouts(blobs)
	if err != nil {
		return false, err
	}
	// In this order, since the previous layout is erased once the current one is whole.
	manifests, err := loadAll(append(previous.stores(blobs), current.stores(blobs)...), false)
	if _, latest, _ := layouts(blobs); err == nil && latest.generation > current.generation {
		return HasComponent(blobs, name)
	}
	return slices.ContainsFunc(manifests, func(m *Manifest) bool { return m.Components[name] != nil }), err
}

// Arrange lays shared state out for a number of workers. Changing that number needs a clean stop.
func Arrange(blobs Blobs, workers int) error {
	previous, current, err := layouts(blobs)
	if err != nil || current.workers == workers {
		return err
	}
	earlier, err := loadAll(previous.stores(blobs), false)
	if err != nil {
		return err
	}
	manifests, err := loadAll(current.stores(blobs), false)
	if err != nil {
		return err
	}
	inherits := current.generation > 0 && anySaved(earlier)
	for _, manifest := range manifests {
		if manifest.ID > 0 && !manifest.Stopped || manifest.ID == 0 && inherits {
			return notStopped(current)
		}
	}
	next := layout{current.generation + 1, workers}
	// Copies that start together write the same mark, and one may take the other's temporary file from under it.
	putErr := blobs.Put(layoutsFolder+"/"+next.name(), Parts())
	previous, current, err = layouts(blobs)
	if putErr != nil && current != next {
		return putErr
	}
	if err == nil && (current != next || previous.generation == next.generation) {
		return errors.Join(errors.New("another copy is starting with a different number of workers; give them all one config"),
			blobs.Delete(layoutsFolder+"/"+next.name()))
	}
	return err
}

func notStopped(l layout) error {
	return fmt.Errorf("the state belongs to %d workers that have not all stopped cleanly; run with that number again, stop every copy with SIGTERM, and then change it", max(l.workers, 1))
}

func loadAll(stores []*Store, claim bool) ([]*Manifest, error) {
	manifests := make([]*Manifest, len(stores))
	for i, store := range stores {
		var err error
		if manifests[i], _, err = store.Load(); err == nil && claim && manifests[i].ID > 0 {
			if err = store.Claim(); err == nil {
				manifests[i], _, err = store.Load()
			}
		}
		if err != nil {
			return nil, err
		}
	}
	return manifests, nil
}

func anySaved(manifests []*Manifest) bool {
	return slices.ContainsFunc(manifests, func(m *Manifest) bool { return m.ID > 0 })
}

// ClaimWorker takes one worker's store, in the layout that Arrange made.
func ClaimWorker(blobs Blobs, worker, workers int, report DamageReport) (*Store, error) {
	previous, current, err := layouts(blobs)
	if err == nil && current.generation == 0 { // Someone has deleted the state since.
		err = Arrange(blobs, workers)
		if err == nil {
			previous, current, err = layouts(blobs)
		}
	}
	switch {
	case err != nil:
		return nil, err
	case previous.generation > 0 && previous.generation == current.generation:
		return nil, topology.Temporary(errors.New("two copies are starting with different numbers of workers"))
	case current.workers != workers:
		return nil, fmt.Errorf("another copy has divided the state among %d workers, and this one has %d; give them all one config", current.workers, workers)
	}
	stores := current.stores(blobs)
	store := stores[worker]
	if err := store.Claim(); err != nil {
		return nil, err
	}
	// Two claims to one epoch would use the same IDs, so nothing is written until this one is seen to be alone.
	if err := store.Verify(0); err != nil {
		return nil, err
	}
	identity, err := blobs.Get(IdentityName, 0, Whole)
	if unless(err, fs.ErrNotExist) != nil {
		return nil, err
	}
	store.markAgain = func() error { return current.markAgain(blobs, store, identity, report) }
	if _, err := store.get(); !errors.Is(err, fs.ErrNotExist) {
		return store, err
	}
	sources := previous.stores(blobs)
	manifests, err := loadAll(sources, true)
	if err != nil || !anySaved(manifests) {
		return store, err
	}
	if slices.ContainsFunc(manifests, func(m *Manifest) bool { return m.ID > 0 && !m.Stopped }) {
		return nil, notStopped(previous)
	}
	if err := store.inherit(sources, manifests, worker, workers, report); err != nil {
		return nil, err
	}
	if manifests, err = loadAll(stores, false); err != nil || slices.ContainsFunc(manifests, func(m *Manifest) bool { return m.ID == 0 }) {
		return store, err
	}
	for _, source := range sources {
		if err := source.erase(); err != nil {
			return nil, err
		}
	}
	return store, nil
}

// markAgain writes what other copies need in order to find a worker's checkpoints, after the state was deleted.
func (l layout) markAgain(blobs Blobs, store *Store, identity []byte, report DamageReport) error {
	_, current, err := layouts(blobs)
	if err == nil && current != l && current.generation >= l.generation {
		return ErrFenced // This copy slept while the state was divided anew.
	}
	if err == nil && len(identity) > 0 {
		err = blobs.Put(IdentityName, Parts(identity))
	}
	if err == nil {
		err = blobs.Put(layoutsFolder+"/"+l.name(), Parts())
	}
	if err == nil {
		err = store.blobs.Put(manifestsFolder+"/"+store.claim, Parts())
	}
	if err != nil {
		return err
	}
	return report("", fmt.Errorf("the shared state was deleted while Downspout ran, and so is %w", ErrDamaged),
		"its dead letters, and any keyed state and batches that this copy has to read back or hand over")
}

func (s *Store) erase() error {
	for _, folder := range []string{manifestsFolder, recordsFolder, lettersFolder} {
		entries, err := s.blobs.List(folder)
		if err == nil {
			err = s.each(len(entries), func(i int) error { return s.blobs.Delete(folder + "/" + entries[i].Name) })
		}
		if err != nil {
			return err
		}
	}
	return s.blobs.Delete(manifestName)
}
