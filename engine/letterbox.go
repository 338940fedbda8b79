package engine

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/downspout-go/downspout/internal/checkpoint"
	"github.com/downspout-go/downspout/tuple"
)

const (
	// unsavedLetterBytes of dead letters ask for a checkpoint, which also bounds the size of their files.
	unsavedLetterBytes = 2 << 20
	// lettersPerRecord is the most that one damaged record costs.
	lettersPerRecord = 64
	// letterFileCost is the least that a file takes on disk.
	letterFileCost = 4 << 10
	// filesPerJoin is how many files of dead letters are written before the small ones are joined.
	filesPerJoin = 256
	// letterReportInterval spaces the log lines about one component's dead letters.
	letterReportInterval = 30 * time.Second
)

// A letterbox gathers dead letters for the next checkpoint.
type letterbox struct {
	// Guarded by the ledger.
	unsaved []DeadLetter
	bytes   int
	retired []uint64 // files whose letters have been replayed

	full      atomic.Bool
	unjoined  atomic.Int64 // files written since the small ones were last joined
	replaying atomic.Bool
	replayed  atomic.Int64 // letters
	retiring  atomic.Int64 // files that are replayed and not yet deleted
	saved     broadcast
	reports   map[string]*letterReport // the coordinator's
}

// A letterReport is what the log has not yet been told about one component.
type letterReport struct {
	at      time.Time
	rowsIn  int64
	count   int64
	example DeadLetter
}

// post is called with the ledger held.
func (e *Engine) post(letters ...DeadLetter) {
	box, now := &e.letters, time.Now().UTC()
	for _, letter := range letters {
		if letter.Time.IsZero() {
			letter.Time = now
		}
		if letter.again && !strings.HasPrefix(letter.Reason, streamedMark) && slices.ContainsFunc(e.nodes, (*node).streamsLetters) {
			letter.Reason = streamedMark + letter.Reason
		}
		box.unsaved, box.bytes = append(box.unsaved, letter), box.bytes+letter.size()
		e.budget.take(letter.size())
	}
	e.active.Store(true)
	if box.bytes >= min(unsavedLetterBytes, int(e.budget.limit/4)) {
		e.checkpointDue.raise()
	}
}

// saveLetters moves the unsaved letters to the draft, with the ledger held.
func (e *Engine) saveLetters(draft *checkpoint.Draft) []DeadLetter {
	box := &e.letters
	letters, size := box.unsaved, 0
	draft.Replayed, box.unsaved, box.bytes, box.retired = box.retired, nil, 0, nil
	for record := range slices.Chunk(letters, lettersPerRecord) {
		frame := savedLetters.NewFrame()
		for _, letter := range record {
			letter.appendTo(frame)
		}
		size += draft.AddLetters(frame.Encode(nil, 0, frame.Len())...)
	}
	if size > 0 && e.keepsState() {
		e.meters.get(meterLetterSize).Add(int64(max(size, letterFileCost)))
		box.unjoined.Add(1)
	}
	return letters
}

func (e *Engine) keepsState() bool { return e.options.State != "" && !e.options.DryRun }

// lettersSaved follows a checkpoint.
func (e *Engine) lettersSaved(letters []DeadLetter, retired int) {
	box := &e.letters
	defer box.saved.raise()
	box.retiring.Add(-int64(retired))
	for _, letter := range letters {
		e.budget.give(letter.size())
		if n := e.node(letter.Component); n != nil && !letter.again {
			n.meters.get(meterDeadLetters).Add(1)
		}
		if e.options.OnDeadLetter != nil {
			e.options.OnDeadLetter(letter)
			continue
		}
		if box.reports[letter.Component] == nil {
			box.reports[letter.Component] = new(letterReport)
		}
		report := box.reports[letter.Component]
		if report.count++; report.count == 1 {
			report.example = letter
		}
	}
	if len(letters) > 0 {
		e.reportLetters(false)
		for t := range e.spoutTasks {
			if t.node.streamsLetters() {
				t.revive()
			}
		}
	}
	if retired > 0 || len(letters) > 0 && e.meters.get(meterLetterSize).Load() >= int64(e.options.DeadLetterLimit) {
		e.remeasureLetters()
	}
}

func (e *Engine) reportLetters(final bool) {
	for name, report := range e.letters.reports {
		n := e.node(name)
		if n == nil || report.count == 0 || !final && time.Since(report.at) < letterReportInterval {
			continue
		}
		rowsIn := n.rowsIn.Load()
		reason, _, _ := strings.Cut(report.example.Reason, "\n")
		facts := []any{"count", report.count, "reason", reason, "example", report.example.Raw[:min(len(report.example.Raw), 300)]}
		if report.count >= 10 && n.Bolt != nil && report.count*10 >= (rowsIn-report.rowsIn)*9 {
			n.log.Error("NEARLY EVERYTHING IS BEING REJECTED. Nothing is lost: fix the config, then run `downspout dlq replay`", facts...)
		} else {
			n.log.Warn("some tuples went to the dead letters; see `downspout dlq list`", facts...)
		}
		*report = letterReport{at: time.Now(), rowsIn: rowsIn}
	}
}

func (e *Engine) remeasureLetters() {
	if err := e.measureLetters(); err != nil {
		e.log.Warn("the dead letters cannot be listed", "error", err)
	}
}

// measureLetters pauses the spouts while the dead letters are over their limit.
func (e *Engine) measureLetters() error {
	files, err := e.store.LetterFiles(e.manifest.Load())
	if err != nil {
		return err
	}
	var size int64
	for _, file := range files {
		size += max(file.Size, letterFileCost)
	}
	e.meters.get(meterLetterSize).Store(size)
	full := size >= int64(e.options.DeadLetterLimit)
	if was := e.letters.full.Swap(full); full && !was {
		e.log.Error("the dead letters have reached dead_letter_limit, so reading is paused; run `downspout dlq replay` or `downspout dlq drop`",
			"limit", e.options.DeadLetterLimit)
	} else if was && !full {
		e.log.Info("the dead letters have room again, so reading goes on")
		e.budget.freed.raise()
	}
	return nil
}

// joinLetters leaves alone the files that the stream of dead letters has yet to emit.
func (e *Engine) joinLetters() error {
	if e.letters.unjoined.Load() < filesPerJoin {
		return nil
	}
	e.letters.unjoined.Store(0)
	manifest := e.manifest.Load()
	through := manifest.ID
	for _, n := range e.nodes {
		if n.streamsLetters() {
			saved := cmp.Or(manifest.Components[n.Name], new(checkpoint.Component))
			through = min(through, uint64(saved.Positions[checkpoint.LetterPosition].Offset))
		}
	}
	if err := e.unlessFenced(e.store.JoinLetters(manifest, through)); err != nil {
		return err
	}
	return e.measureLetters()
}

// readLetters returns the letters of one file, with checkpoint.ErrDamaged if some are lost.
func readLetters(store *checkpoint.Store, file checkpoint.LetterFile) ([]DeadLetter, error) {
	records, err := store.ReadLetters(file)
	var letters []DeadLetter
	for _, record := range records {
		frame, decodeErr := tuple.Decode(record, savedLetters)
		if decodeErr != nil {
			return nil, errors.Join(err, decodeErr)
		}
		for row := range frame.Len() {
			letters = append(letters, letterFrom(frame.Tuple(row)))
		}
		frame.Release()
	}
	return letters, err
}
