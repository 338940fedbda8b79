package deadletter

import (
	"slices"
	"time"

	"github.com/downspout-go/downspout/engine/internal/run"
	"github.com/downspout-go/downspout/internal/checkpoint"
	"github.com/downspout-go/downspout/internal/outage"
	"github.com/downspout-go/downspout/tuple"
)

// A Graph takes replayed letters back in.
type Graph interface {
	// AwaitRoom returns once more may be fed to the named components, or with an error when the run stops.
	AwaitRoom(components []string) error
	// Refeed gives letters, which have one component, input and source, to their component. It returns those that
	// it cannot take. No cut falls within the call.
	Refeed(input string, letters []Letter) (left []Letter, err error)
}

// Replaying reports whether a replay is going on, or has yet to be looked for.
func (b *Box) Replaying() bool { return b.replaying.Load() }

// FedBack returns how many letters replays have gone through.
func (b *Box) FedBack() int64 { return b.fedBack.Load() }

// Launch starts answering the requests for a replay that are left in the state.
func (b *Box) Launch(graph Graph) {
	b.replaying.Store(true)
	b.run.Goroutines.Go(func() { b.serve(graph) })
}

// serve also joins small files, which must not happen during a replay.
func (b *Box) serve(graph Graph) {
	tracker := outage.Track(b.run.Log, "replaying dead letters")
	for {
		_ = tracker.Retry(b.run.Stopping, func() error { return b.replay(graph) }) // It fails only at a stop.
		if b.replaying.Swap(false) {
			b.run.MayEnd.Raise()
		}
		if err := b.join(); err != nil && b.run.Life.Err() == nil {
			b.run.Log.Warn("small files of dead letters could not be joined", "error", err)
		}
		select {
		case <-time.After(run.CheckpointInterval):
		case <-b.run.Stopping.Done():
			return
		}
	}
}

func (b *Box) replay(graph Graph) error {
	through, err := b.run.Store.ReplayRequest()
	if err != nil || through == 0 {
		return err
	}
	b.replaying.Store(true)
	if err := b.awaitDeletes(); err != nil { // An earlier attempt may have failed midway.
		return err
	}
	files, err := b.files()
	if err != nil {
		return err
	}
	files = slices.DeleteFunc(files, func(file checkpoint.LetterFile) bool { return file.First > through })
	count := 0
	for _, file := range files {
		if err := b.awaitStreams(file.ID); err != nil {
			return err
		}
		letters, err := Read(b.run.Store, file)
		if err := run.SkipDamage(b.run.Log, err, "some dead letters"); err != nil {
			return err
		}
		if err := b.replayFile(graph, file.ID, letters); err != nil {
			return err
		}
		count += len(letters)
	}
	if err := b.awaitDeletes(); err != nil {
		return err
	}
	b.run.Log.Info("replayed the dead letters", "count", count)
	if again, err := b.run.Store.ReplayRequest(); err != nil || again != through {
		return err
	}
	return b.run.Store.EndReplay()
}

// awaitDeletes returns once a checkpoint has deleted every file that was replayed.
func (b *Box) awaitDeletes() error {
	return b.saved.Await(b.run.Stopping, func() bool {
		done := b.undeleted.Load() == 0
		if !done {
			b.run.CheckpointDue.Raise()
		}
		return done
	})
}

// replayFile feeds a file's letters back in and marks the file for deletion, as one step that no cut can split.
func (b *Box) replayFile(graph Graph, id uint64, letters []Letter) error {
	var components []string
	for _, letter := range letters {
		if !slices.Contains(components, letter.Component) {
			components = append(components, letter.Component)
		}
	}
	if err := graph.AwaitRoom(components); err != nil {
		return err
	}
	b.run.Gate.RLock()
	defer b.run.Gate.RUnlock()
	for len(letters) > 0 {
		count := 1
		for count < min(len(letters), tuple.FrameRows) && letters[count].travelsWith(letters[0]) {
			count++
		}
		left, err := graph.Refeed(letters[0].input, letters[:count])
		if err != nil {
			return err
		}
		for _, letter := range left {
			letter.again = true
			b.Post(letter)
		}
		b.fedBack.Add(int64(count))
		letters = letters[count:]
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.replayed = append(b.replayed, id)
	b.undeleted.Add(1)
	return nil
}

func (l Letter) travelsWith(other Letter) bool {
	return l.Component == other.Component && l.input == other.input && l.Spout == other.Spout && l.Partition == other.Partition
}
