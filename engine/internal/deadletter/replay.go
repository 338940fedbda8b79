package deadletter

import (
	"encoding/json"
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
	// Prepare works out what letters become. They have one component, input and source. It changes nothing that a
	// checkpoint saves.
	Prepare(from Input, letters []Letter) (Prepared, error)
}

// Prepared is letters that are ready to go back in.
type Prepared struct {
	// Feeds put the tuples into the graph. No cut falls between them.
	Feeds []func() error
	// Kept are those that stay dead letters.
	Kept []Letter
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

// serve also tidies the files, which must not happen during a replay.
func (b *Box) serve(graph Graph) {
	tracker := outage.Track(b.run.Log, "replaying dead letters")
	for {
		_ = tracker.Retry(b.run.Stopping, func() error { return b.replay(graph) }) // It fails only at a stop.
		if b.replaying.Swap(false) {
			b.run.MayEnd.Raise()
		}
		if b.run.Stopping.Err() != nil {
			return // The replay may be half done.
		}
		if err := b.tidy(); err != nil && b.run.Life.Err() == nil {
			b.run.Log.Warn("the files of dead letters could not be tidied", "error", err)
		}
		select {
		case <-time.After(run.CheckpointInterval):
		case <-b.run.Stopping.Done():
			return
		}
	}
}

func (b *Box) replay(graph Graph) error {
	request, err := b.run.Store.ReplayRequest()
	if err != nil || request.Through == 0 {
		return err
	}
	filter, err := decodeFilter(request.Filter)
	if err != nil {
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
	files = slices.DeleteFunc(files, func(file checkpoint.LetterFile) bool { return file.First > request.Through })
	count := 0
	for _, file := range files {
		if err := b.awaitStreams(file.ID); err != nil {
			return err
		}
		letters, err := Read(b.run.Store, file)
		if err := run.SkipDamage(b.run.Log, err, "some dead letters"); err != nil {
			return err
		}
		var chosen, others []Letter
		for _, letter := range letters {
			if filter.Matches(letter) {
				chosen = append(chosen, letter)
			} else {
				others = append(others, letter)
			}
		}
		if len(chosen) == 0 && len(others) > 0 {
			continue
		}
		if err := b.replayFile(graph, file.ID, chosen, others); err != nil {
			return err
		}
		count += len(chosen)
	}
	if err := b.awaitDeletes(); err != nil {
		return err
	}
	b.run.Log.Info("replayed the dead letters", "count", count)
	if again, err := b.run.Store.ReplayRequest(); err != nil || again != request {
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

// replayFile feeds a file's chosen letters back in, takes the others anew, and marks the file for deletion, as one
// step that no cut can split.
func (b *Box) replayFile(graph Graph, id uint64, chosen, others []Letter) error {
	prepared, err := prepare(graph, chosen)
	if err != nil {
		return err
	}
	b.run.Gate.RLock()
	defer b.run.Gate.RUnlock()
	for _, feed := range prepared.Feeds {
		if err := feed(); err != nil {
			return err
		}
	}
	for _, letter := range slices.Concat(others, prepared.Kept) {
		letter.again = true
		b.Post(letter)
	}
	b.fedBack.Add(int64(len(chosen)))
	b.mu.Lock()
	defer b.mu.Unlock()
	b.replayed = append(b.replayed, id)
	b.undeleted.Add(1)
	return nil
}

func prepare(graph Graph, letters []Letter) (all Prepared, err error) {
	var components []string
	for _, letter := range letters {
		if !slices.Contains(components, letter.Component) {
			components = append(components, letter.Component)
		}
	}
	if err := graph.AwaitRoom(components); err != nil {
		return all, err
	}
	for len(letters) > 0 {
		count := 1
		for count < min(len(letters), tuple.FrameRows) && letters[count].travelsWith(letters[0]) {
			count++
		}
		prepared, err := graph.Prepare(letters[0].from, letters[:count])
		if err != nil {
			return all, err
		}
		all.Feeds = append(all.Feeds, prepared.Feeds...)
		all.Kept = append(all.Kept, prepared.Kept...)
		letters = letters[count:]
	}
	return all, nil
}

// RequestReplay asks the engine that owns a store to replay some of the letters up to a checkpoint.
func RequestReplay(store *checkpoint.Store, through uint64, filter Filter) error {
	encoded, err := json.Marshal(filter)
	if err != nil {
		return err
	}
	return store.RequestReplay(checkpoint.ReplayRequest{Through: through, Filter: string(encoded)})
}

func decodeFilter(encoded string) (filter Filter, err error) {
	if encoded != "" {
		err = json.Unmarshal([]byte(encoded), &filter)
	}
	return filter, err
}

func (l Letter) travelsWith(other Letter) bool {
	return l.Component == other.Component && l.from == other.from && l.source() == other.source()
}
