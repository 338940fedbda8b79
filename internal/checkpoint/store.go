// Package checkpoint is the saved form of an engine's state:
//
//	checkpoint        the manifest, replaced atomically; in a shared store, checkpoints/ID
//	records/ID-N      frames and keyed state, written once by checkpoint ID, deleted when no manifest needs them
//	dead-letters/ID   the dead letters of checkpoint ID
//
// Records and dead letters are written before the manifest, and count only once it is. Those that do not fit in
// memory until then are written ahead, under an ID of their own that no manifest will have.
package checkpoint

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/downspout-go/downspout/internal/disk"
)

const recordsFolder = "records"

// ErrDamaged marks a record that is missing or fails its checksum.
var ErrDamaged = errors.New("damaged")

// A Store reads and writes checkpoints. One goroutine writes; any may read.
type Store struct {
	// Retry, if set, waits out an outage while records are read.
	Retry func(attempt func() error) error

	blobs Blobs
	// volatile is set for a run without state. It keeps only what is written ahead, and no checkpoint.
	volatile bool
	// lastID is the highest ID that a draft, or something written ahead of one, has been given.
	lastID atomic.Uint64
	live   map[string]bool // the blobs of records that exist

	bases map[string]positionBase // by component

	// groupsIn has the key groups of each Ref that has been read, so that the next task need not read them all.
	groupsIn sync.Map

	shared     bool
	generation int
	epoch      uint64
	claim      string
	verified   atomic.Pointer[time.Time]
	// markAgain is called when the claim has vanished with no other in its place: someone has deleted the state.
	markAgain func() error
}

// New returns the local store in blobs.
func New(blobs Blobs) *Store { return &Store{blobs: blobs} }

// NewVolatile returns a store for a run that has no state. It uses a folder only for the records that are written
// ahead because they do not fit in memory.
func NewVolatile(folder string) *Store { return &Store{blobs: dir{disk.OS, folder}, volatile: true} }

// Load returns the last checkpoint, or a new one with ID 0. Damaged says that one of its two copies was.
func (s *Store) Load() (manifest *Manifest, damaged bool, err error) {
	manifest, damaged, err = s.load()
	if errors.Is(err, ErrDamaged) { // The store's owner may just have replaced a record that the manifest refers to.
		return s.load()
	}
	return manifest, damaged, err
}

func (s *Store) load() (manifest *Manifest, damaged bool, err error) {
	data, err := s.get()
	if errors.Is(err, fs.ErrNotExist) {
		return &Manifest{Version: Version, StateID: NewID()}, false, nil
	}
	if err == nil {
		manifest, damaged, err = decodeManifest(data)
	}
	if err == nil {
		err = s.unpack(manifest)
	}
	if err != nil {
		return nil, damaged, fmt.Errorf("the checkpoint: %w", err)
	}
	return manifest, damaged, nil
}

// NewID returns a name that will never be made again.
func NewID() string { return strings.ToLower(rand.Text()[:20]) }

// voidsKept bounds the manifest. A frozen process would have to sleep through this many restarts.
const voidsKept = 32

// Recover begins a new epoch from the loaded manifest, and removes what a crash left beside it. It returns
// the base of the next Save, which it has written: after a kill, the old one may not be durable yet.
func (s *Store) Recover(loaded *Manifest) (*Manifest, error) {
	manifest := *loaded
	letters, err := s.blobs.List(lettersFolder)
	if err != nil {
		return nil, err
	}
	if manifest.ID == 0 && len(letters) > 0 {
		manifest.ID = idOf(letters[len(letters)-1].Name) // The manifest was lost, and these were not.
	}
	if !s.shared {
		s.epoch = nextEpoch(manifest.ID)
	}
	if manifest.ID < s.epoch {
		manifest.Void = append(slices.Clone(manifest.Void[max(0, len(manifest.Void)-voidsKept):]), Span{manifest.ID, s.epoch})
		manifest.ID = s.epoch
	}
	s.lastID.Store(manifest.ID)
	if err := s.put(&manifest); err != nil {
		return nil, err
	}
	if err := s.sweepLetters(&manifest); err != nil {
		return nil, err
	}
	found, err := s.blobs.List(recordsFolder)
	if err != nil {
		return nil, err
	}
	s.live = map[string]bool{}
	for _, entry := range found {
		if !s.shared || idOf(entry.Name) <= manifest.ID { // A later one is a successor's.
			s.live[entry.Name] = true
		}
	}
	return &manifest, s.collect(&manifest)
}

// Save commits the draft. After an error it may be called again with the same draft, and no other.
func (s *Store) Save(draft *Draft) error {
	maps.DeleteFunc(draft.Components, func(_ string, c *Component) bool {
		return c.IsEmpty() && c.Watermark == 0 && len(c.Reaches) == 0
	})
	if s.volatile {
		return s.collect(&draft.Manifest)
	}
	unsaved := slices.DeleteFunc(slices.Clone(draft.blobs), func(b *Blob) bool { return len(b.records) == 0 || s.live[b.place.blobName()] })
	if err := s.each(len(unsaved), func(i int) error { return s.saveBlob(unsaved[i]) }); err != nil {
		return err
	}
	for _, blob := range unsaved {
		s.live[blob.place.blobName()] = true
	}
	if err := s.putLetters(draft.ID, draft.Letters); err != nil {
		return err
	}
	packed, err := s.pack(&draft.Manifest)
	if err != nil {
		return err
	}
	if err := s.put(packed); err != nil {
		return err
	}
	if len(draft.Replayed) > 0 {
		if err := s.sweepLetters(&draft.Manifest); err != nil {
			return err
		}
	}
	return s.collect(packed)
}

func (s *Store) collect(manifest *Manifest) error {
	needed := manifest.blobs()
	maps.Copy(s.live, needed) // Those that were written ahead are new here.
	unused := slices.DeleteFunc(slices.Collect(maps.Keys(s.live)), func(name string) bool { return needed[name] })
	if err := s.each(len(unused), func(i int) error { return s.blobs.Delete(recordsFolder + "/" + unused[i]) }); err != nil {
		return err
	}
	for _, name := range unused {
		delete(s.live, name)
	}
	return nil
}
