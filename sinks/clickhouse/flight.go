package clickhouse

import (
	"io/fs"
	"math"
	"os"
	"path/filepath"

	"github.com/downspout-go/downspout/topology"
)

// A flight is what a courier knows of the batch in hand: above all, whether any of it can have landed.
type flight struct {
	token string
	size  int // in bytes

	inherited bool // it came as resent, so an earlier run or another task may have sent it
	reached   bool // one of this courier's attempts may have stored some of it
	reported  bool // the log has said that it may be stored twice
}

func (f *flight) inDoubt() bool { return f.inherited || f.reached }

// takeUp starts a flight, unless the batch is the one in hand.
func (c *courier) takeUp(batch topology.Batch) {
	if batch.Token != c.flight.token {
		c.flight = flight{token: batch.Token, inherited: batch.Resent}
		c.largest.begin(batch.Resent)
	}
	c.flight.size = 0
	for _, frame := range batch.Frames {
		c.flight.size += frame.Size(0, frame.Len())
	}
}

// maySplit reports whether the batch in hand may get new tokens, because nothing of it can have landed.
func (c *courier) maySplit() bool {
	if c.sink.Delivery == AtLeastOnce {
		return true
	}
	return !c.flight.reached && (!c.flight.inherited || c.flight.size > c.largest.ofAllTasks())
}

// largest notes the size of the largest batch that a task may have stored, before it is sent. After a restart
// every saved batch comes as resent, and this shows that a larger one has never landed.
type largest struct {
	notes  *notes
	size   int
	loaded bool
}

const (
	largestNote = "largest"
	anySize     = math.MaxInt
)

func (l *largest) begin(resent bool) {
	if !l.loaded && !loadNote(l.notes.own(largestNote), &l.size) {
		l.set(anySize) // The saved batches may come from another machine.
	}
	l.loaded = true
	if l.size == anySize && !resent {
		l.set(0) // The task is past them.
	}
}

func (l *largest) set(size int) {
	if size != l.size {
		l.size = size
		l.notes.save(l.notes.own(largestNote), size)
	}
}

func (l *largest) ofAllTasks() int {
	most := l.size
	dir, pattern := filepath.Split(l.notes.path(largestNote, "*"))
	names, _ := fs.Glob(os.DirFS(dir), pattern)
	for _, name := range names {
		size := anySize
		loadNote(filepath.Join(dir, name), &size)
		most = max(most, size)
	}
	return most
}
