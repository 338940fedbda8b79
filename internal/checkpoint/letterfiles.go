package checkpoint

import (
	"slices"
	"strings"

	"github.com/downspout-go/downspout/internal/disk"
)

// A LetterFile is the dead letters of the checkpoints from First to ID. A checkpoint writes one of its own,
// named ID. Small ones are later joined in one named ID-FIRST, which supersedes them as soon as it exists.
type LetterFile struct {
	First, ID uint64
	Size      int64
}

func letterFileOf(id uint64) LetterFile { return LetterFile{First: id, ID: id} }

func (f LetterFile) path() string {
	if f.First == f.ID {
		return lettersFolder + "/" + idName(f.ID)
	}
	return lettersFolder + "/" + idName(f.ID) + "-" + idName(f.First)
}

// sortLetters divides a listing into the files that are part of the checkpoint, oldest first, and the names
// of those that were superseded, replayed or never committed. Files of later checkpoints are in neither.
func (m *Manifest) sortLetters(entries []disk.Entry) (files []LetterFile, stale []string) {
	superseded := m.ID + 1 // from this ID up
	for _, entry := range slices.Backward(entries) {
		file := LetterFile{First: idOf(entry.Name[strings.IndexByte(entry.Name, '-')+1:]), ID: idOf(entry.Name), Size: entry.Size}
		isVoid := slices.ContainsFunc(m.Void, func(void Span) bool { return file.ID > void.After && file.ID < void.Before })
		switch path := lettersFolder + "/" + entry.Name; {
		case file.ID > m.ID:
		case path != file.path() || file.ID >= superseded || isVoid:
			stale = append(stale, path)
		case slices.Contains(m.Replayed, file.ID):
			stale, superseded = append(stale, path), file.First
		default:
			files, superseded = append(files, file), file.First
		}
	}
	// Oldest first, so that a joined file is deleted after those that it supersedes.
	slices.Reverse(files)
	slices.Reverse(stale)
	return files, stale
}

// LetterFiles lists the dead letters as of a checkpoint, oldest first.
func (s *Store) LetterFiles(manifest *Manifest) ([]LetterFile, error) {
	entries, err := s.blobs.List(lettersFolder)
	files, _ := manifest.sortLetters(entries)
	return files, err
}

// sweepLetters deletes the stale files for good.
func (s *Store) sweepLetters(manifest *Manifest) error {
	entries, err := s.blobs.List(lettersFolder)
	if err != nil {
		return err
	}
	_, stale := manifest.sortLetters(entries)
	for _, path := range stale {
		if err := s.blobs.Delete(path); err != nil {
			return err
		}
	}
	return s.blobs.Sync(lettersFolder)
}

// DropLetters deletes a checkpoint's dead letters for good.
func (s *Store) DropLetters(manifest *Manifest) error {
	files, err := s.LetterFiles(manifest)
	if err != nil {
		return err
	}
	without := *manifest
	without.Replayed = slices.Clone(without.Replayed)
	for _, file := range files {
		without.Replayed = append(without.Replayed, file.ID)
	}
	return s.sweepLetters(&without)
}

// joinedSize is the size up to which files of dead letters are joined.
const joinedSize = 2 << 20

// JoinLetters joins the small files up to a checkpoint, so that a trickle of bad lines does not take a
// block of disk for each.
func (s *Store) JoinLetters(manifest *Manifest, through uint64) error {
	files, err := s.LetterFiles(manifest)
	files = slices.DeleteFunc(files, func(file LetterFile) bool { return file.ID > through })
	for len(files) > 0 && err == nil {
		run, size := 0, int64(0)
		for run < len(files) && files[run].First == files[run].ID && size+files[run].Size <= joinedSize {
			run, size = run+1, size+files[run].Size
		}
		if run > 1 {
			err = s.join(files[:run])
		}
		files = files[max(run, 1):]
	}
	if err != nil {
		return err
	}
	return s.sweepLetters(manifest)
}

func (s *Store) join(files []LetterFile) error {
	parts := make([][]byte, len(files))
	for i, file := range files {
		var err error
		if parts[i], err = s.blobs.Get(file.path(), 0, Whole); err != nil {
			return err
		}
	}
	// A successor may have replayed these letters, which must not come back.
	if err := s.Verify(0); err != nil {
		return err
	}
	return s.blobs.Put(LetterFile{First: files[0].First, ID: files[len(files)-1].ID}.path(), Parts(parts...))
}
