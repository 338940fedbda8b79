package deadletter

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/downspout-go/downspout/engine/internal/run"
	"github.com/downspout-go/downspout/internal/checkpoint"
	"github.com/downspout-go/downspout/internal/health"
	"github.com/downspout-go/downspout/option"
)

const (
	// checkpointBytes of unsaved letters ask for a checkpoint, and writeAheadFactor times that are written ahead of
	// it. The two also bound the size of a file.
	checkpointBytes  = 2 << 20
	writeAheadFactor = 3
	// remeasureTicks is how often the files are listed while they are below their limit.
	remeasureTicks = 30
)

// Limits bound the dead letters that are kept.
type Limits struct {
	Size option.Size
	// Age is how long a letter is kept, or zero for ever.
	Age time.Duration
}

// A Box gathers a run's dead letters. It is a [checkpoint.Part], and is safe for concurrent use.
type Box struct {
	run     *run.Run
	limits  Limits
	reports *reports
	streams []*stream // set before the spouts are launched
	atLimit *health.Reporter

	mu         sync.Mutex
	unsaved    []Letter
	bytes      int
	wroteAhead bool
	replayed   []uint64 // files whose letters have been fed back in, and that the next checkpoint deletes

	// What the checkpoint that is being written has.
	saving        []Letter
	savingNews    bool
	savingDeletes int
	ticks         int

	// What the goroutine that tidies remembers.
	expiredAt time.Time
	oldest    map[checkpoint.LetterFile]time.Time // each file's oldest letter
	swept     uint64                              // the last file from which stored letters were removed

	full      atomic.Bool
	unjoined  atomic.Int64 // files written since the small ones were last joined
	replaying atomic.Bool
	fedBack   atomic.Int64 // letters
	undeleted atomic.Int64 // files that are replayed and not yet deleted
	saved     run.Broadcast
}

// NewBox returns a Box for the components' letters. If tell is not nil, it is
// given each letter once that is on disk, in place of the log.
func NewBox(r *run.Run, components []*run.Component, limits Limits, tell func(Letter)) *Box {
	return &Box{run: r, limits: limits, reports: newReports(components, tell), atLimit: health.For(r.Log, "keeping dead letters")}
}

// Post takes letters for the next checkpoint. It never blocks.
func (b *Box) Post(letters ...Letter) {
	now := time.Now().UTC()
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, letter := range letters {
		if letter.Time.IsZero() {
			letter.Time = now
		}
		letter.streamed = letter.streamed || letter.again && len(b.streams) > 0
		b.unsaved = append(b.unsaved, letter)
		b.bytes += letter.size()
		b.run.Budget.Take(letter.size())
	}
	b.run.Active.Store(true)
	if b.bytes >= b.checkpointBytes() {
		b.run.CheckpointDue.Raise()
	}
}

func (b *Box) checkpointBytes() int { return min(checkpointBytes, int(b.run.Budget.Limit()/4)) }

// MakeRoom writes the unsaved letters ahead of their checkpoint if they have piled up, as they do when every row
// that one message fans out into is rejected. No cut may fall within the call.
func (b *Box) MakeRoom() {
	b.mu.Lock()
	var letters []Letter
	if b.bytes >= writeAheadFactor*b.checkpointBytes() {
		letters = b.takeUnsaved()
		b.wroteAhead = true
	}
	b.mu.Unlock()
	if len(letters) > 0 && b.run.Write(b.run.Store.LettersAhead(b.file(letters))) == nil {
		b.release(letters)
	}
}

// takeUnsaved is called with mu held.
func (b *Box) takeUnsaved() []Letter {
	letters := b.unsaved
	b.unsaved, b.bytes = nil, 0
	return letters
}

// file encodes letters, and counts the room that they are about to take.
func (b *Box) file(letters []Letter) checkpoint.Letters {
	encoded := encode(letters)
	if len(letters) > 0 && b.run.Durable {
		b.run.Meters.Get(meterSize).Add(int64(max(encoded.Size, fileCost)))
		b.unjoined.Add(1)
	}
	return encoded
}

// release follows the writing of letters.
func (b *Box) release(letters []Letter) {
	b.reports.add(letters)
	for _, letter := range letters {
		b.run.Budget.Give(letter.size())
	}
}

// AddTo implements checkpoint.Part.
func (b *Box) AddTo(draft *checkpoint.Draft) {
	b.reports.noteCut()
	b.mu.Lock()
	defer b.mu.Unlock()
	b.saving = b.takeUnsaved()
	b.savingNews = len(b.saving) > 0 || b.wroteAhead
	b.savingDeletes = len(b.replayed)
	draft.Letters = b.file(b.saving)
	draft.Replayed = b.replayed
	draft.ChangedIf(b.savingNews || b.savingDeletes > 0)
	b.wroteAhead, b.replayed = false, nil
}

// Saved implements checkpoint.Part.
func (b *Box) Saved() {
	defer b.saved.Raise()
	b.undeleted.Add(-int64(b.savingDeletes))
	b.release(b.saving)
	b.saving = nil
	b.reports.judgeFloods()
	if b.savingNews {
		b.reports.log(false)
		for _, s := range b.streams {
			s.place.Revive()
		}
	}
	if b.savingDeletes > 0 || b.savingNews && b.run.Meters.Get(meterSize).Load() >= int64(b.limits.Size) {
		b.remeasure()
	}
}

// Tick is called about once a second.
func (b *Box) Tick() {
	b.reports.log(false)
	b.ticks++
	if b.Full() || b.ticks%remeasureTicks == 0 && b.run.Meters.Get(meterSize).Load() > 0 {
		b.remeasure() // Another process may have dropped some.
	}
}

// Close tells the log what it has not been told yet.
func (b *Box) Close() {
	b.reports.close()
	b.atLimit.Clear()
}
