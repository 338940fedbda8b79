package outbox

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/downspout-go/downspout/engine/internal/run"
	"github.com/downspout-go/downspout/engine/internal/runtest"
	"github.com/downspout-go/downspout/topology"
)

// remembered is how many tokens a shard keeps, and the window of the outbox that fills it.
const remembered = 3

// A shard stores a batch's ids unless it remembers the token.
type shard struct {
	down, losesReplies bool
	ids                []int64
	tokens             []string
}

func (s *shard) insert(token string, ids []int64) error {
	if s.down {
		return errors.New("down")
	}
	if !slices.Contains(s.tokens[max(0, len(s.tokens)-remembered):], token) {
		s.tokens = append(s.tokens, token)
		s.ids = append(s.ids, ids...)
	}
	if s.losesReplies {
		return errors.New("no reply")
	}
	return nil
}

// A cluster deals ids to its shards by their remainder.
type cluster struct {
	sync.Mutex
	shards [3]shard
}

func (c *cluster) Deliver(_ context.Context, batch topology.Batch) error {
	c.Lock()
	defer c.Unlock()
	var all []int64
	for _, frame := range batch.Frames {
		all = append(all, frame.Column(0).Ints()...)
	}
	refusal := &topology.Refusal{Delivered: make([]bool, len(all))}
	for number := range c.shards {
		stall := topology.Stall{Destination: strconv.Itoa(number)}
		var own []int64
		for row, id := range all {
			if int(id)%len(c.shards) == number {
				stall.Rows = append(stall.Rows, row)
				own = append(own, id)
			}
		}
		if own == nil {
			continue
		}
		behind := slices.Contains(batch.Stalled, stall.Destination)
		if !behind {
			stall.Err = c.shards[number].insert(batch.Token, own)
		}
		if behind || stall.Err != nil {
			refusal.Stalls = append(refusal.Stalls, stall)
			continue
		}
		for _, row := range stall.Rows {
			refusal.Delivered[row] = true
		}
	}
	if refusal.Stalls == nil {
		return nil
	}
	return refusal
}

// A railway is an outbox that fills a cluster.
type railway struct {
	cluster
	t            *testing.T
	state        string
	backlogLimit int64
	next         int64

	run      *run.Run
	set      *Set
	appender *Appender
}

func newRailway(t *testing.T, backlogLimit int64) *railway {
	r := &railway{t: t, state: t.TempDir(), backlogLimit: backlogLimit}
	r.start()
	return r
}

func (r *railway) start() {
	r.run = runtest.Start(r.t, r.state, 1<<20)
	r.set = NewSet(r.run, r.backlogLimit)
	component := runtest.Component(r.run, "out", 1)
	CountRestored(component)
	o := r.set.Add(component, nil)
	r.appender = o.Join(0, &r.cluster, remembered)
	o.Restore()
	r.set.Launch()
}

// send saves a batch of the next few ids.
func (r *railway) send(rows int) {
	for range rows {
		appendID(r.appender, r.next)
		r.next++
	}
	r.appender.Seal()
	r.checkpoint()
}

func (r *railway) checkpoint() {
	synctest.Wait()
	runtest.Checkpoint(r.t, r.run, r.set)
	synctest.Wait()
}

// settle gives every batch that can be delivered the time and the checkpoints for it.
func (r *railway) settle() {
	time.Sleep(time.Minute)
	for before := int64(-1); before != r.set.UndeliveredRows(); {
		before = r.set.UndeliveredRows()
		for range remembered {
			r.checkpoint()
		}
	}
}

func (r *railway) change(number int, down, losesReplies bool) {
	r.Lock()
	defer r.Unlock()
	r.shards[number].down = down
	r.shards[number].losesReplies = losesReplies
}

// wantAll checks that shards have each of their ids once, and in order.
func (r *railway) wantAll(numbers ...int) {
	r.t.Helper()
	r.Lock()
	defer r.Unlock()
	for _, number := range numbers {
		var want []int64
		for id := int64(number); id < r.next; id += int64(len(r.shards)) {
			want = append(want, id)
		}
		if got := r.shards[number].ids; !slices.Equal(got, want) {
			r.t.Fatalf("shard %d has %v, want %v", number, got, want)
		}
	}
}

func TestBatchesGoPastTheRowsOfAShardThatIsDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRailway(t, 1<<30)
		r.change(1, true, false)
		for range 5 * remembered {
			r.send(3)
		}
		r.settle()
		r.wantAll(0, 2)
		if pace := r.appender.outbox.Pace(); pace != (Pace{}) || r.run.Budget.Used() > 0 {
			t.Errorf("the pace is %+v, and the waiting rows take %d bytes of memory", pace, r.run.Budget.Used())
		}
		if r.set.Delivering(time.Second) || !r.set.MayHaveRecovered() {
			t.Error("a stop should try the shard once more, and not wait for it")
		}
		if through := r.appender.outbox.DeliveredThrough(); through != 0 {
			t.Errorf("batch %d counts as delivered", through)
		}

		runtest.Kill(r.run)
		r.start()
		r.send(3)
		r.settle()
		r.wantAll(0, 2)
		r.change(1, false, false)
		r.settle()
		r.wantAll(0, 1, 2)
		if r.set.Sealed() > 0 || r.appender.outbox.backlog.Load() != 0 {
			t.Errorf("%d batches and %d bytes are left", r.set.Sealed(), r.appender.outbox.backlog.Load())
		}
	})
}

func TestASidingStaysWithinTheBacklogLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRailway(t, 200)
		r.change(0, true, false)
		for !r.appender.outbox.Pace().Full {
			if r.next > 1000 {
				t.Fatal("the outbox never fills")
			}
			r.send(3)
		}
		r.change(0, false, false)
		r.settle()
		r.wantAll(0, 1, 2)
		if pace := r.appender.outbox.Pace(); pace != (Pace{}) {
			t.Errorf("the pace is still %+v", pace)
		}
	})
}

func TestEachShardGetsItsRowsOnceThroughOutagesAndCrashes(t *testing.T) {
	for seed := range uint64(20) {
		synctest.Test(t, func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 1))
			r := newRailway(t, 1<<30)
			for range 60 {
				switch random.IntN(8) {
				case 0, 1:
					r.change(random.IntN(len(r.shards)), random.IntN(4) == 0, random.IntN(3) == 0)
				case 2:
					time.Sleep(3 * time.Second)
				case 3:
					runtest.Kill(r.run)
					r.start()
				case 4:
					r.checkpoint()
				default:
					r.send(1 + random.IntN(4))
				}
			}
			for number := range r.shards {
				r.change(number, false, false)
			}
			r.settle()
			r.wantAll(0, 1, 2)
		})
	}
}
