package keyed

import (
	"container/heap"
	"math"
	"slices"
)

// timers are the records that will expire, in buckets by due time. A timer stays when its record is
// removed or postponed, and is sorted out when it fires.
type timers struct {
	grain int64
	queue queue
	open  map[int64]*bucket
	last  *bucket
	count int
	swept int
}

type bucket struct {
	at      int64
	records []handle
}

const (
	// A full bucket is followed by another for the same time, so that none is costly to grow or sweep.
	maxBucket      = 1 << 14
	bucketOverhead = 96
)

// size allows a quarter for the spare room in buckets.
func (ts *timers) size() int { return ts.count*handleSize*5/4 + len(ts.queue)*bucketOverhead }

type queue []*bucket

func (q queue) Len() int           { return len(q) }
func (q queue) Less(i, j int) bool { return q[i].at < q[j].at }
func (q queue) Swap(i, j int)      { q[i], q[j] = q[j], q[i] }
func (q *queue) Push(b any)        { *q = append(*q, b.(*bucket)) }

func (q *queue) Pop() any {
	last := len(*q) - 1
	b := (*q)[last]
	(*q)[last], *q = nil, (*q)[:last]
	return b
}

// FloorDiv divides, rounding down for times before 1970 too.
func FloorDiv(t, by int64) int64 {
	if t < 0 {
		t -= by - 1
	}
	return t / by
}

func (t *Table) schedule(r Ref) {
	h, ts := t.header(r), &t.timers
	if h.due == Never {
		return
	}
	b := ts.last
	if b == nil || h.due > b.at || h.due <= b.at-ts.grain || len(b.records) == maxBucket {
		at := (FloorDiv(h.due-1, ts.grain) + 1) * ts.grain
		if b = ts.open[at]; b == nil || len(b.records) == maxBucket {
			b = &bucket{at: at}
			ts.open[at] = b
			heap.Push(&ts.queue, b)
		}
		ts.last = b
	}
	b.records = append(b.records, handle{r, uint32(h.id)})
	ts.count++
}

// sweep drops some of the timers of removed records, if they have come to outnumber the others.
func (t *Table) sweep(budget int) {
	for ts := &t.timers; budget > 0 && ts.count > 2*t.count+16*maxBucket; ts.swept++ {
		b := ts.queue[ts.swept%len(ts.queue)]
		had := len(b.records)
		b.records = slices.Clone(slices.DeleteFunc(b.records, func(to handle) bool { return t.resolve(to) == nil }))
		ts.count -= had - len(b.records)
		budget -= had + 1
	}
}

// SetDue changes a record's due time.
func (t *Table) SetDue(r Ref, due int64) {
	h := t.header(r)
	sooner := due < h.due
	h.due = due
	if sooner {
		t.schedule(r)
	}
	t.touch(r)
}

// nextDue returns a time before which nothing expires.
func (t *Table) nextDue() int64 {
	if len(t.timers.queue) == 0 {
		return Never
	}
	return t.timers.queue[0].at
}

// ExpireAll passes records to handle, earliest first, until none is left that will ever be due.
func (t *Table) ExpireAll(handle func(Ref)) { t.expire(Never, math.MaxInt, handle) }

// dueAfter counts the records that will expire, but not before a time.
func (t *Table) dueAfter(time int64) (count int) {
	for _, b := range t.timers.queue {
		if b.at <= time {
			continue
		}
		for _, timer := range b.records {
			if t.resolve(timer) != nil {
				count++
			}
		}
	}
	return count
}

// expire passes the records that are due by horizon to handle, earliest grain first, and gives up after
// limit of them. Handle removes the record or postpones it.
func (t *Table) expire(horizon int64, limit int, handle func(Ref)) (done bool) {
	ts := &t.timers
	for ; len(ts.queue) > 0 && ts.queue[0].at <= horizon; limit-- {
		b := ts.queue[0]
		if limit == 0 {
			return false
		}
		if len(b.records) == 0 {
			heap.Pop(&ts.queue)
			if ts.open[b.at] == b {
				delete(ts.open, b.at)
			}
			ts.last = nil
			continue
		}
		t.prefetchExpiring(b.records)
		timer := b.records[0]
		b.records = b.records[1:]
		ts.count--
		if h := t.resolve(timer); h != nil && h.due <= b.at {
			handle(timer.ref)
		}
		if t.resolve(timer) != nil {
			t.schedule(timer.ref)
		}
	}
	return true
}
