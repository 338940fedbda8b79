package kafka

import (
	"context"
	"time"
)

// peekTimeout bounds how long a look at a standing partition can hold up the others.
const peekTimeout = 3 * time.Second

// unblock returns a piecemeal for some partition that the consumer has stopped in, or has left standing. It returns
// nil if there is none.
func (f *fetcher) unblock() *piecemeal {
	for key, c := range f.cursors {
		if !c.blocked && !f.standing(key, c) || f.waits(c) {
			continue
		}
		located := f.term.current(c.partition)
		if located == nil {
			continue
		}
		m, err := f.open(c, located)
		if err != nil {
			c.retryAt = time.Now().Add(faultPause)
			f.term.troubles.report(err, faultPause)
			continue
		}
		if m == nil || m.batch.NumRecords > 0 { // After an empty batch, another may follow.
			f.sawEmpty.Delete(key)
		}
		c.adrift = c.adrift || c.blocked || m != nil
		c.blocked = false
		if m != nil {
			return m
		}
	}
	if f.starved > 2*idleWait {
		f.starved = 0
	}
	return nil
}

// standing reports whether the consumer may have gone past a partition's position without a record to show for it.
// It does so at an empty batch, and at an aborted transaction whose marker lies beyond one that is still open. The
// second matters only where it keeps a reading from ending.
func (f *fetcher) standing(key topicIndex, c *cursor) bool {
	if c.offset.Load() >= c.seenEnd.Load() {
		return false
	}
	_, sawEmpty := f.sawEmpty.Load(key)
	return sawEmpty && time.Since(c.served) > idleWait || f.finite() && f.starved > 2*idleWait
}

// open fetches the batch at a partition's position, which holds up the other partitions. So it waits long only for a
// leader that has just sent that batch to the consumer.
func (f *fetcher) open(c *cursor, located *partition) (*piecemeal, error) {
	ctx := f.term.ctx
	if !c.blocked {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, peekTimeout)
		defer cancel()
	}
	offset := c.offset.Load()
	fetched, err := f.peek(ctx, located, offset)
	if err != nil {
		return nil, err
	}
	m, err := newPiecemeal(c, fetched)
	if err != nil {
		return nil, unreadable(c.partition, offset, err)
	}
	return m, nil
}
