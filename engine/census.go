package engine

import (
	"errors"
	"sync"
	"time"

	"github.com/downspout-go/downspout/engine/internal/deadletter"
	"github.com/downspout-go/downspout/internal/checkpoint"
)

// A LetterCensus sums up a state's dead letters again and again, and reads each of their files only once.
// The zero value is ready, and is safe for concurrent use.
type LetterCensus struct {
	mu     sync.Mutex
	byFile map[workersFile]*LetterSummary
}

type workersFile struct {
	worker int
	checkpoint.LetterFile
}

// Take returns a summary without examples. It stops reading new files after a time, and is then not complete: the
// next call goes on.
func (c *LetterCensus) Take(saved *Saved, limit time.Duration) (summary LetterSummary, complete bool, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	began := time.Now()
	current := map[workersFile]*LetterSummary{}
	complete = true
	for i, w := range saved.workers {
		files, err := w.store.LetterFiles(w.manifest)
		if err != nil {
			return summary, false, err
		}
		for _, file := range files {
			key := workersFile{i, file}
			counted := c.byFile[key]
			if counted == nil && time.Since(began) < limit {
				counted = summarizeFile(w.store, file)
			}
			if counted == nil {
				complete = false
				continue
			}
			current[key] = counted
			summary.Merge(counted)
		}
	}
	c.byFile = current
	return summary, complete, nil
}

// summarizeFile leaves out damaged letters. It returns nil if the file cannot be read now.
func summarizeFile(store *checkpoint.Store, file checkpoint.LetterFile) *LetterSummary {
	letters, err := deadletter.Read(store, file)
	if err != nil && !errors.Is(err, checkpoint.ErrDamaged) {
		return nil
	}
	summary := new(LetterSummary)
	for _, letter := range letters {
		summary.Add(letter)
	}
	summary.DropExamples()
	return summary
}
