package deadletter

import (
	"errors"
	"slices"
	"time"

	"github.com/downspout-go/downspout/internal/checkpoint"
)

const meterRemoved = "dead_letters_removed_total"

// Once the letters take fullAt of their limit, those that a sink has stored are removed until they take roomAt.
// That begins before the limit, so that reading need not pause.
const (
	fullAt = 0.9
	roomAt = 0.75
)

// expiryInterval is how often letters are looked for that have passed their age limit.
const expiryInterval = time.Minute

// Remove deletes some of a file's letters for good, and returns those that are left. A replay must not be going on,
// or it might feed in a letter and then find it again.
func Remove(store *checkpoint.Store, file checkpoint.LetterFile, doomed func(Letter) bool) (left []Letter, removed int, err error) {
	letters, err := Read(store, file)
	if err != nil && !errors.Is(err, checkpoint.ErrDamaged) {
		return nil, 0, err
	}
	before := len(letters)
	left = slices.DeleteFunc(letters, doomed)
	if len(left) == before {
		return left, 0, nil
	}
	return left, before - len(left), store.ReplaceLetters(file, encode(left))
}

// tidy joins small files, and removes the letters that are too old or that a sink has stored.
func (b *Box) tidy() error {
	if err := b.join(); err != nil {
		return err
	}
	if err := b.expire(); err != nil {
		return err
	}
	return b.removeStored()
}

// remove is Remove for the engine that owns the store.
func (b *Box) remove(file checkpoint.LetterFile, doomed func(Letter) bool) (left []Letter, removed int, err error) {
	// A successor may have replayed these letters, which must not come back.
	if err := b.run.UnlessFenced(b.run.Store.Verify(0)); err != nil {
		return nil, 0, err
	}
	left, removed, err = Remove(b.run.Store, file, doomed)
	if err == nil && removed > 0 {
		b.run.Meters.Get(meterRemoved).Add(int64(removed))
	}
	return left, removed, err
}

func (b *Box) expire() error {
	if b.limits.Age <= 0 || time.Since(b.expiredAt) < expiryInterval {
		return nil
	}
	b.expiredAt = time.Now()
	files, err := b.files()
	if err != nil {
		return err
	}
	deadline := time.Now().Add(-b.limits.Age)
	oldest := map[checkpoint.LetterFile]time.Time{}
	total := 0
	for _, file := range files {
		if known, found := b.oldest[file]; found && !known.Before(deadline) {
			oldest[file] = known
			continue
		}
		left, removed, err := b.remove(file, func(l Letter) bool { return l.Time.Before(deadline) })
		if err != nil {
			return err
		}
		total += removed
		if len(left) > 0 {
			oldest[file] = slices.MinFunc(left, func(a, b Letter) int { return a.Time.Compare(b.Time) }).Time
		}
	}
	b.oldest = oldest
	if total == 0 {
		return nil
	}
	b.run.Log.Info("removed the dead letters that have passed dead_letter_age", "count", total)
	return b.Measure()
}

func (b *Box) removeStored() error {
	size := b.run.Meters.Get(meterSize).Load()
	i := slices.IndexFunc(b.streams, func(s *stream) bool { return s.stored.Load() > b.swept })
	if i < 0 || float64(size) < fullAt*float64(b.limits.Size) {
		return nil
	}
	s := b.streams[i]
	files, err := b.files()
	if err != nil {
		return err
	}
	total := 0
	for _, file := range files {
		if file.ID > s.stored.Load() || float64(size) <= roomAt*float64(b.limits.Size) {
			break
		}
		if file.ID <= b.swept {
			continue
		}
		left, removed, err := b.remove(file, func(l Letter) bool { return !s.gaveRiseTo(l) })
		if err != nil {
			return err
		}
		b.swept = file.ID
		total += removed
		if len(left) == 0 {
			size -= max(file.Size, fileCost)
		}
	}
	if total == 0 {
		return nil
	}
	b.run.Log.Warn("the dead letters near dead_letter_limit, so the oldest that a sink has stored were removed, "+
		"and can no longer be replayed", "count", total)
	return b.Measure()
}
