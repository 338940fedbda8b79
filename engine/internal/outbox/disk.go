package outbox

import (
	"slices"

	"github.com/downspout-go/downspout/internal/checkpoint"
	"github.com/downspout-go/downspout/tuple"
)

// makeRoom frees the memory of the sealed batches. Those that no checkpoint has are first written ahead of the one
// that will own them, which cannot come before the caller's task has finished its frame.
func (s *Set) makeRoom() {
	s.writingAhead <- struct{}{}
	defer func() { <-s.writingAhead }()
	blob, batches := s.recordAhead()
	if len(batches) == 0 || s.run.Write(func() error { return s.run.Store.WriteAhead(blob) }) != nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for b, o := range batches {
		o.unload(b, !s.borrowed)
	}
}

// recordAhead returns a blob with the unsaved batches, unless giving up the saved ones has made enough room.
func (s *Set) recordAhead() (*checkpoint.Blob, map[*batch]*Outbox) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.run.Budget.Overdrawn() {
		for _, o := range s.all {
			o.unloadReady()
		}
	}
	if !s.run.Budget.Overdrawn() {
		return nil, nil
	}
	blob := s.run.Store.NewAheadBlob()
	batches := map[*batch]*Outbox{}
	blob.Compressed = blob.Compressed || slices.ContainsFunc(s.all, func(o *Outbox) bool { return o.compressed })
	for _, o := range s.all {
		for _, b := range o.queue {
			if b.status == unsaved && !b.recorded {
				o.recordSealed(b, blob)
				batches[b] = o
			}
		}
	}
	return blob, batches
}

// unloadReady frees the memory of the batches that are saved and are not being sent. The set's mu is held.
func (o *Outbox) unloadReady() {
	for _, b := range o.queue {
		if b.status == ready && b.recorded {
			o.unload(b, true)
		}
	}
}

// unload frees a batch's memory. The set's mu is held.
func (o *Outbox) unload(b *batch, recycle bool) {
	if b.frames == nil {
		return
	}
	if recycle {
		for _, frame := range b.frames {
			frame.Release()
		}
	}
	b.frames = nil
	o.set.run.Budget.Give(b.footprint)
}

// load reads back a batch that is on disk only. The caller is its sender.
func (o *Outbox) load(b *batch) error {
	if b.frames != nil {
		return nil
	}
	var frames []*tuple.Frame
	var schema *tuple.Schema
	rows, footprint := 0, 0
	for record := range o.set.run.Store.ReadAll(b.records) {
		frame, err := record.Frame(schema)
		if err != nil {
			if err := o.component.SkipDamage(err, "some rows of an undelivered batch"); err != nil {
				return err
			}
			continue
		}
		schema = frame.Schema()
		frames = append(frames, frame)
		rows += frame.Len()
		footprint += frame.Footprint()
	}
	o.set.mu.Lock()
	defer o.set.mu.Unlock()
	o.undelivered.Add(int64(rows - b.rows))
	o.sealedBytes += int64(footprint - b.footprint)
	b.frames, b.rows, b.footprint = frames, rows, footprint
	o.set.run.Budget.Take(footprint)
	return nil
}
