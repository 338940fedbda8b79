package checkpoint

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/downspout-go/downspout/internal/disk"
)

// A local store has one owner, by its directory's lock, and one manifest that is replaced in place.
//
// A shared store can have an owner that has frozen and will wake. So each owner first writes a claim to a
// new epoch, then reads the newest manifest; and each checkpoint is first written, under a name of its own,
// and then counts only if a listing shows no later claim. Whichever order two owners' steps take, either the
// new one sees the checkpoint or the old one sees the claim. That needs no conditional write.
const (
	manifestName    = "checkpoint"
	manifestsFolder = "checkpoints"
	claimSuffix     = ".claim"
)

// epochSpan is the number of checkpoint IDs in an epoch. Every start begins a new one, so no ID is used twice.
const epochSpan = 1_000_000_000_000

// ErrFenced says that another process has taken over a shared store.
var ErrFenced = errors.New("another process has taken over")

func idName(id uint64) string { return fmt.Sprintf("%019d", id) }

// idOf returns the checkpoint ID that a file's name starts with.
func idOf(name string) uint64 {
	id, _ := strconv.ParseUint(name[:min(len(name), len(idName(0)))], 10, 64)
	return id
}

func nextEpoch(id uint64) uint64 { return (id/epochSpan + 1) * epochSpan }

// Claim takes a shared store from whoever has it. Load what it holds afterwards.
func (s *Store) Claim() error {
	if !s.shared {
		return nil
	}
	entries, err := s.blobs.List(manifestsFolder)
	if err != nil {
		return err
	}
	s.epoch = epochSpan
	for _, entry := range entries {
		s.epoch = max(s.epoch, nextEpoch(idOf(entry.Name)))
	}
	s.claim = idName(s.epoch) + "-" + NewID() + claimSuffix
	return s.blobs.Put(manifestsFolder+"/"+s.claim, Parts())
}

// Verify returns ErrFenced if the store has been claimed by another. A check within maxAge stands.
func (s *Store) Verify(maxAge time.Duration) error {
	if verified := s.verified.Load(); !s.shared || verified != nil && time.Since(*verified) < maxAge {
		return nil
	}
	_, err := s.verify()
	return err
}

func (s *Store) verify() ([]disk.Entry, error) {
	began := time.Now()
	entries, err := s.blobs.List(manifestsFolder)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name, claimSuffix) && entry.Name != s.claim && idOf(entry.Name) >= s.epoch {
			return nil, ErrFenced
		}
	}
	s.verified.Store(&began)
	return entries, nil
}

// put commits a manifest.
func (s *Store) put(manifest *Manifest) error {
	if s.volatile {
		return nil
	}
	parts, err := manifest.encode()
	if err != nil {
		return err
	}
	if !s.shared {
		return s.blobs.Put(manifestName, Parts(parts...))
	}
	if err := s.blobs.Put(manifestsFolder+"/"+idName(manifest.ID), Parts(parts...)); err != nil {
		return err
	}
	entries, err := s.verify()
	isClaim := func(entry disk.Entry) bool { return entry.Name == s.claim }
	if err == nil && s.markAgain != nil && !slices.ContainsFunc(entries, isClaim) {
		err = s.markAgain()
	}
	for _, entry := range entries {
		if err == nil && idOf(entry.Name) < manifest.ID && entry.Name != s.claim {
			err = s.blobs.Delete(manifestsFolder + "/" + entry.Name)
		}
	}
	return err
}

// get returns the newest manifest's bytes, or fs.ErrNotExist.
func (s *Store) get() ([]byte, error) {
	if !s.shared {
		return s.blobs.Get(manifestName, 0, Whole)
	}
	for {
		entries, err := s.blobs.List(manifestsFolder)
		if err != nil {
			return nil, err
		}
		newest := ""
		for _, entry := range entries {
			if entry.Name == idName(idOf(entry.Name)) {
				newest = max(newest, entry.Name)
			}
		}
		if newest == "" {
			return nil, fs.ErrNotExist
		}
		// Its owner may replace it between the listing and the read.
		if data, err := s.blobs.Get(manifestsFolder+"/"+newest, 0, Whole); !errors.Is(err, fs.ErrNotExist) {
			return data, err
		}
	}
}
