package engine

import (
	"errors"
	"iter"
	"slices"

	"github.com/downspout-go/downspout/engine/internal/deadletter"
)

// A DeadLetter is a tuple that a component could not take, with the reason and the message that it was made from.
type DeadLetter = deadletter.Letter

// A LetterFilter chooses dead letters by their component, cause and time. The zero value chooses them all.
type LetterFilter = deadletter.Filter

// A LetterSummary counts dead letters by component and cause.
type LetterSummary = deadletter.Summary

// DeadLetters is a spout that emits each dead letter once, with the fields time, component, reason, spout,
// partition, offset, raw, fields and cause. The letters stay in the state directory too. One that fails again in a
// replay is not emitted again, and nor is a letter about one of these tuples, which would never end.
type DeadLetters = deadletter.Spout

// DeadLetters yields each worker's dead letters, oldest first. After an error for a damaged record it goes on.
func (s *Saved) DeadLetters() iter.Seq2[DeadLetter, error] {
	return func(yield func(DeadLetter, error) bool) {
		for _, w := range s.workers {
			files, err := w.store.LetterFiles(w.manifest)
			if err != nil && !yield(DeadLetter{}, err) {
				return
			}
			for _, file := range files {
				letters, err := deadletter.Read(w.store, file)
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
}

// RecentDeadLetters returns up to limit of the dead letters, newest first, leaving out damaged ones.
func (s *Saved) RecentDeadLetters(limit int) ([]DeadLetter, error) {
	var recent []DeadLetter
	for _, w := range s.workers {
		files, err := w.store.LetterFiles(w.manifest)
		if err != nil {
			return nil, err
		}
		for i, enough := len(files)-1, len(recent)+limit; i >= 0 && len(recent) < enough; i-- {
			letters, _ := deadletter.Read(w.store, files[i])
			slices.Reverse(letters)
			recent = append(recent, letters...)
		}
	}
	slices.SortStableFunc(recent, func(a, b DeadLetter) int { return b.Time.Compare(a.Time) })
	return recent[:min(limit, len(recent))], nil
}

// DropDeadLetters deletes the dead letters that a filter chooses, for good.
func (s *Saved) DropDeadLetters(filter LetterFilter) error {
	for _, w := range s.workers {
		if err := w.dropLetters(filter); err != nil {
			return err
		}
	}
	return nil
}

func (w savedWorker) dropLetters(filter LetterFilter) error {
	if filter == (LetterFilter{}) {
		return w.store.DropLetters(w.manifest)
	}
	files, err := w.store.LetterFiles(w.manifest)
	if err != nil {
		return err
	}
	for _, file := range files {
		request, err := w.store.ReplayRequest()
		if err == nil && request.Through != 0 {
			err = errors.New("a replay has been asked for; drop some of the dead letters once it has finished")
		}
		if err == nil {
			_, _, err = deadletter.Remove(w.store, file, filter.Matches)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// RequestReplay asks the engines that run on the state, now or next, to feed each of these dead letters to
// the component that rejected it. A letter leaves the state in the checkpoint that takes it back in.
func (s *Saved) RequestReplay() error { return s.RequestReplayOf(LetterFilter{}) }

// RequestReplayOf is RequestReplay for the dead letters that a filter chooses.
func (s *Saved) RequestReplayOf(filter LetterFilter) error {
	for _, w := range s.workers {
		if err := deadletter.RequestReplay(w.store, w.manifest.ID, filter); err != nil {
			return err
		}
	}
	return nil
}

// ReplayPending reports whether a requested replay has yet to finish.
func (s *Saved) ReplayPending() (bool, error) {
	for _, w := range s.workers {
		if request, err := w.store.ReplayRequest(); err != nil || request.Through != 0 {
			return true, err
		}
	}
	return false, nil
}
