package engine

import (
	"errors"
	"fmt"
	"iter"
	"maps"
	"math/bits"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gofrs/flock"

	"github.com/downspout-go/downspout/internal/checkpoint"
	"github.com/downspout-go/downspout/internal/disk"
	"github.com/downspout-go/downspout/internal/suggest"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
)

// ErrStateInUse is returned when another process is running on the same state directory.
var ErrStateInUse = errors.New("in use by another process; stop that one, or give this one its own state")

func lockState(dir string) (release func(), err error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, option.Under("state", err)
	}
	lock := flock.New(filepath.Join(dir, "lock"))
	locked, err := lock.TryLock()
	if err == nil && !locked {
		err = fmt.Errorf("%s is %w", dir, ErrStateInUse)
	}
	if err != nil {
		return nil, option.Under("state", err)
	}
	return func() { _ = lock.Close() }, nil
}

// Saved is a state directory as of its last checkpoint. It can be read while an engine runs on it.
type Saved struct {
	dir      string
	store    *checkpoint.Store
	manifest *checkpoint.Manifest
}

// OpenSaved reads a state directory. One that does not exist is empty.
func OpenSaved(dir string) (*Saved, error) {
	store := checkpoint.New(checkpoint.Dir(disk.OS, dir))
	manifest, _, err := store.Load()
	if err != nil {
		return nil, fmt.Errorf("state %s: %w", dir, err)
	}
	return &Saved{dir: dir, store: store, manifest: manifest}, nil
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
	for _, name := range slices.Sorted(maps.Keys(s.manifest.Components)) {
		if saved := s.manifest.Components[name]; !saved.IsEmpty() {
			components = append(components, SavedComponent{Name: name, Summary: describe(saved), Positions: saved.Positions})
		}
	}
	return components
}

func describe(saved *checkpoint.Component) string {
	var parts []string
	add := func(count int, one, many string) {
		if count == 1 {
			parts = append(parts, "1 "+one)
		} else if count > 1 {
			parts = append(parts, fmt.Sprintf("%d %s", count, many))
		}
	}
	rows, held, size := 0, 0, 0
	for _, batch := range saved.Batches {
		rows += batch.Rows
	}
	for _, record := range saved.Held {
		held += record.Rows
		for _, done := range record.Done {
			held -= bits.OnesCount8(done)
		}
	}
	for _, state := range saved.States {
		for _, record := range state.Records {
			size += record.Size
		}
	}
	add(len(saved.Positions), "position", "positions")
	add(rows, "undelivered row", "undelivered rows")
	add(held, "held tuple", "held tuples")
	if size > 0 {
		parts = append(parts, option.Size(size).String()+" of keyed state")
	}
	return strings.Join(parts, ", ")
}

// DropState discards a component's positions, keyed state and held tuples, and its undelivered batches
// too if batches is set. It returns what it dropped. No engine may be running on the directory.
func DropState(dir, component string, batches bool) (string, error) {
	release, err := lockState(dir)
	if err != nil {
		return "", err
	}
	defer release()
	s, err := OpenSaved(dir)
	if err != nil {
		return "", err
	}
	dropped := s.manifest.Components[component]
	if dropped == nil {
		return "", fmt.Errorf("nothing is saved for %q; %s", component, suggest.Hint(component, slices.Collect(maps.Keys(s.manifest.Components))))
	}
	kept := new(checkpoint.Component)
	if !batches {
		kept.Batches, dropped.Batches = dropped.Batches, nil
	}
	if dropped.IsEmpty() && len(kept.Batches) > 0 {
		return "", fmt.Errorf("%q has only %s, which the next run delivers; add --batches to lose them", component, describe(kept))
	}
	s.manifest.Components[component] = kept
	return describe(dropped), s.store.Recover(s.manifest)
}

// DeadLetters yields the dead letters, oldest first. After an error for a damaged record it goes on.
func (s *Saved) DeadLetters() iter.Seq2[DeadLetter, error] {
	return func(yield func(DeadLetter, error) bool) {
		files, err := s.store.LetterFiles(s.manifest)
		if err != nil {
			yield(DeadLetter{}, err)
			return
		}
		for _, file := range files {
			letters, err := readLetters(s.store, file.ID)
			if err != nil && !yield(DeadLetter{}, err) {
				return
			}
			for _, letter := range letters {
				if !yield(letter, nil) {
					return
				}
			}
		}
	}
}

// RecentDeadLetters returns up to limit of the dead letters, newest first, leaving out damaged ones.
func (s *Saved) RecentDeadLetters(limit int) ([]DeadLetter, error) {
	files, err := s.store.LetterFiles(s.manifest)
	var recent []DeadLetter
	for i := len(files) - 1; i >= 0 && len(recent) < limit; i-- {
		letters, _ := readLetters(s.store, files[i].ID)
		slices.Reverse(letters)
		recent = append(recent, letters...)
	}
	return recent[:min(limit, len(recent))], err
}

// DropDeadLetters deletes the dead letters for good.
func (s *Saved) DropDeadLetters() error {
	files, err := s.store.LetterFiles(s.manifest)
	if err != nil {
		return err
	}
	var ids []uint64
	for _, file := range files {
		ids = append(ids, file.ID)
	}
	return s.store.DropLetters(ids...)
}

// RequestReplay asks the engine that runs on the directory, now or next, to feed each of these dead letters
// to the component that rejected it. A letter leaves the directory in the checkpoint that takes it back in.
func (s *Saved) RequestReplay() error { return s.store.RequestReplay(s.manifest.ID) }

// ReplayPending reports whether a requested replay has yet to finish.
func (s *Saved) ReplayPending() (bool, error) {
	through, err := s.store.ReplayRequest()
	return through != 0, err
}
