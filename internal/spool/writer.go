package spool

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/downspout-go/downspout/internal/guard"
)

const (
	// queueBytes is the memory that rides out a slow write.
	queueBytes = 24 << 20
	// spareBytes is the memory that is kept for further batches. Large messages need it most, since fresh memory costs
	// a fault for each page.
	spareBytes = queueBytes
	usualBatch = 512 << 10
	syncEvery  = time.Second
	// lookEvery is how often the folder is looked at for files that someone has deleted.
	lookEvery = 250 * time.Millisecond
	// calm is how long nothing must be dropped before dropping counts as over. A spool at its limit
	// has room now and then, and should not be reported each time.
	calm = 5 * time.Second
)

// An Observer is told what a Writer does, on the Writer's goroutines.
type Observer interface {
	// Wrote follows each batch that was written.
	Wrote()
	// Dropped follows each batch that was not. The first of a spell is marked.
	Dropped(messages int64, cause error, first bool)
	// Resumed ends a spell of dropping.
	Resumed(messages int64, from, to time.Time)
	// Restored says that the spool's files were deleted, and have been written again or, with an error, not yet.
	Restored(err error)
	// Synced follows each sync.
	Synced(err error)
	// Panicked follows a step that panicked. The Writer goes on with the next.
	Panicked(err error)
}

// A Writer writes and syncs a spool in the background, so that those who add to it wait for neither.
// What does not fit is dropped.
type Writer struct {
	spool    *Spool
	observer Observer
	queue    chan *Batch
	room     *semaphore.Weighted
	queued   atomic.Int64
	dirty    chan struct{}
	done     chan struct{}
	running  sync.WaitGroup

	// A sync.Pool would be emptied by each garbage collection, and allocating makes a goroutine help with the next.
	mu        sync.Mutex
	spare     []*Batch
	spareSize int

	broken              bool // the last write failed
	dropped             int64
	lastDropSize        int64
	firstDrop, lastDrop time.Time
}

// NewWriter starts the spool's one writer.
func NewWriter(spool *Spool, observer Observer) *Writer {
	w := &Writer{
		spool: spool, observer: observer, queue: make(chan *Batch, 1024), room: semaphore.NewWeighted(queueBytes),
		dirty: make(chan struct{}, 1), done: make(chan struct{}),
	}
	w.running.Go(w.write)
	w.running.Go(w.sync)
	w.running.Go(w.watch)
	return w
}

// Add takes a batch and returns an empty one. It waits only while the queue is full.
func (w *Writer) Add(batch *Batch) *Batch {
	_ = w.room.Acquire(context.Background(), batch.weight()) // Only a context can make it fail.
	size := len(batch.bytes)
	w.queued.Add(int64(size))
	w.queue <- batch

	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.spare) == 0 {
		return &Batch{bytes: make([]byte, 0, size+size/8)}
	}
	batch = w.spare[len(w.spare)-1]
	w.spare = w.spare[:len(w.spare)-1]
	w.spareSize -= cap(batch.bytes)
	return batch
}

// Behind reports whether batches are piling up.
func (w *Writer) Behind() bool { return w.queued.Load() > queueBytes/8 }

func (w *Writer) recycle(batch *Batch) {
	w.mu.Lock()
	defer w.mu.Unlock()
	// A batch takes the queue's room by its capacity, so one that a large message once grew must not stay for good.
	oversized := cap(batch.bytes) > max(usualBatch, 4*len(batch.bytes))
	if !oversized && w.spareSize+cap(batch.bytes) <= spareBytes {
		w.spareSize += cap(batch.bytes)
		*batch = Batch{bytes: batch.bytes[:0]}
		w.spare = append(w.spare, batch)
	}
}

// Flush waits until all that was added has been written or dropped.
func (w *Writer) Flush() {
	_ = w.room.Acquire(context.Background(), queueBytes)
	w.room.Release(queueBytes)
}

// Close flushes and stops the writer. The spool stays open.
func (w *Writer) Close() {
	close(w.queue)
	w.running.Wait()
}

func (b *Batch) weight() int64 { return int64(min(cap(b.bytes), queueBytes)) }

func (w *Writer) guarded(step func()) {
	err := guard.Call(func() error {
		step()
		return nil
	})
	if err != nil {
		w.observer.Panicked(err)
	}
}

func (w *Writer) write() {
	defer close(w.done)
	defer w.guarded(w.endSpell)
	for {
		var quiet <-chan time.Time
		if w.dropped > 0 {
			quiet = time.After(time.Second)
		}
		select {
		case batch, open := <-w.queue:
			if !open {
				return
			}
			size, weight := len(batch.bytes), batch.weight()
			w.guarded(func() { w.writeBatch(batch) })
			w.recycle(batch)
			w.queued.Add(-int64(size))
			w.room.Release(weight)
		case <-quiet: // No message comes to show whether the spool can take one again, so a Break does.
			if time.Since(w.lastDrop) >= calm && w.spool.admit(w.lastDropSize) == nil {
				var probe Batch
				probe.Add(Break, time.Now().UnixNano(), nil, nil)
				w.guarded(func() { w.writeBatch(&probe) })
			}
		}
	}
}

func (w *Writer) writeBatch(batch *Batch) {
	if w.broken { // Whoever counts records must see that some are missing.
		batch.markBreak()
	}
	err := w.spool.Write(batch)
	w.broken = err != nil
	now := time.Unix(0, batch.time)
	switch {
	case err == nil:
		if now.Sub(w.lastDrop) >= calm {
			w.endSpell()
		}
		signal(w.dirty)
		w.observer.Wrote()
	case batch.messages > 0:
		if w.dropped == 0 {
			w.firstDrop = now
		}
		w.observer.Dropped(batch.messages, err, w.dropped == 0)
		w.dropped += batch.messages
		w.lastDrop = now
		w.lastDropSize = int64(len(batch.bytes))
	}
}

func (w *Writer) endSpell() {
	if w.dropped > 0 {
		w.observer.Resumed(w.dropped, w.firstDrop, w.lastDrop)
		w.dropped = 0
	}
}

func (w *Writer) sync() {
	for {
		select {
		case <-w.dirty:
		case <-w.done:
			return
		}
		select {
		case <-time.After(syncEvery):
		case <-w.done:
			return
		}
		w.guarded(func() {
			err := w.spool.Sync()
			w.observer.Synced(err)
			if err != nil {
				signal(w.dirty)
			}
		})
	}
}

func (w *Writer) watch() {
	failing := false
	for looks := time.Tick(lookEvery); ; {
		select {
		case <-looks:
		case <-w.done:
			return
		}
		w.guarded(func() {
			count, err := w.spool.restore()
			if count > 0 && err == nil || err != nil && !failing {
				w.observer.Restored(err)
			}
			failing = err != nil
		})
	}
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
