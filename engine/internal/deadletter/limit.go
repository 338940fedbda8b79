package deadletter

import (
	"cmp"

	"github.com/downspout-go/downspout/internal/checkpoint"
	"github.com/downspout-go/downspout/internal/health"
)

const meterSize = "dead_letter_bytes"

const (
	// fileCost is the least that a file takes on disk.
	fileCost = 4 << 10
	// filesPerJoin is how many files are written before the small ones are joined.
	filesPerJoin = 256
)

// FullCause is why reading is paused while the Box is Full.
const FullCause = "the dead letters have reached dead_letter_limit, so reading is paused; " +
	"run `downspout dlq replay` or `downspout dlq drop`"

// Full reports whether the letters have reached their limit, so that the spouts must wait.
func (b *Box) Full() bool { return b.full.Load() }

func (b *Box) files() ([]checkpoint.LetterFile, error) {
	return b.run.Store.LetterFiles(b.run.Last.Load())
}

// Measure finds how much room the letters take on disk.
func (b *Box) Measure() error {
	files, err := b.files()
	if err != nil {
		return err
	}
	var size int64
	for _, file := range files {
		size += max(file.Size, fileCost)
	}
	b.run.Meters.Get(meterSize).Store(size)
	full := size >= int64(b.limits.Size)
	switch was := b.full.Swap(full); {
	case full && !was:
		b.run.Log.Error(FullCause, "limit", b.limits.Size)
		b.atLimit.Set(health.Paused, FullCause)
	case was && !full:
		b.run.Log.Info("the dead letters have room again, so reading goes on")
		b.atLimit.Clear()
		b.run.Budget.Room.Raise()
	}
	return nil
}

func (b *Box) remeasure() {
	if err := b.Measure(); err != nil {
		b.run.Log.Warn("the dead letters cannot be listed", "error", err)
	}
}

// join joins small files. It leaves alone those that a stream has yet to emit.
func (b *Box) join() error {
	if b.unjoined.Load() < filesPerJoin {
		return nil
	}
	b.unjoined.Store(0)
	manifest := b.run.Last.Load()
	through := manifest.ID
	for _, s := range b.streams {
		saved := cmp.Or(manifest.Components[s.component.Name], new(checkpoint.Component))
		through = min(through, uint64(saved.Positions[checkpoint.LetterPosition].Offset))
	}
	if err := b.run.UnlessFenced(b.run.Store.JoinLetters(manifest, through)); err != nil {
		return err
	}
	return b.Measure()
}
