package run

import "sync/atomic"

// BatchShare divides the memory to give what open batches may take: one is filled while one is saved and one is sent.
const BatchShare = 3

// A Budget counts the memory in queues, batches and unsaved dead letters.
//
// Taking never blocks. Only spouts wait for memory, before they read: a bolt that waited could hold up the
// checkpoint that frees it. When bolts make more of a message than fits, batches go to disk instead.
type Budget struct {
	limit int64
	used  atomic.Int64
	// Room is raised whenever a spout that was held back, for whatever reason, may be free to read.
	Room Broadcast
}

// Limit returns the size of the budget in bytes.
func (b *Budget) Limit() int64 { return b.limit }

// Used returns the bytes that are taken.
func (b *Budget) Used() int64 { return b.used.Load() }

// Take counts memory that has come into use.
func (b *Budget) Take(bytes int) { b.used.Add(int64(bytes)) }

// Give counts memory that is free again.
func (b *Budget) Give(bytes int) {
	before := b.used.Add(-int64(bytes)) + int64(bytes)
	if before >= b.limit {
		b.Room.Raise()
	}
}

// Spent reports whether the spouts must wait.
func (b *Budget) Spent() bool { return b.used.Load() >= b.limit }

// Overdrawn reports whether memory has gone on growing though the spouts wait. The margin is for the frames that
// were already on their way, so that ordinary traffic never has to go by way of the disk.
func (b *Budget) Overdrawn() bool { return b.used.Load() >= b.limit+b.limit/16 }
