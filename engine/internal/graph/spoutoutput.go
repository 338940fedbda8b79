package graph

import (
	"errors"
	"sync/atomic"
	"time"

	"github.com/downspout-go/downspout/engine/internal/deadletter"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// rawKept is how much of a message that a spout rejects goes into its dead letter.
const rawKept = 64 << 10

// A step is what one call of Next has produced.
type step struct {
	partition string
	parcels   []streamParcel
	moves     map[string]*topology.Position // nil forgets the key
	// lagChanged says that a partition has begun, caught up or ended. That is progress too, though it makes no row.
	lagChanged atomic.Bool
}

type streamParcel struct {
	stream *outStream
	parcel
}

// publish sends what Next emitted and moves its positions, as one change that no cut can split.
// It reports whether Next made any progress.
func (t *spoutTask) publish() (progressed bool) {
	n, r := t.node, t.node.graph.run
	defer t.partitions.Sent()
	if err := t.closeFrames(); err != nil {
		r.Abort(n.Fault(err))
		return false
	}
	progressed = t.step.lagChanged.Swap(false)
	if len(t.step.parcels)+len(t.step.moves)+len(t.rejected) == 0 {
		return progressed
	}
	r.Gate.RLock()
	defer r.Gate.RUnlock()
	r.Active.Store(true)
	t.received = t.received[:0]
	t.trees.Begin()
	for _, p := range t.step.parcels {
		if err := t.send(p.stream, p.parcel); err != nil {
			r.Abort(n.Fault(err)) // While the gate is held, so that no cut takes in half of the step.
			return false
		}
		p.trees.Release() // The spout's own share.
	}
	t.step.parcels = t.step.parcels[:0]
	t.postLetters()
	n.source.Move(t.step.moves)
	clear(t.step.moves)
	return true
}

func (t *spoutTask) closeFrames() error {
	for _, stream := range t.streams {
		p, err := stream.take()
		if err != nil {
			return err
		}
		if p.frame != nil {
			p.frame.SetReceived(time.Now())
			p.frame.SetSource(tuple.Source{Spout: t.node.Name, Partition: t.step.partition, Series: p.frame.Source().Series})
			p.order = t.clock.NextOrder(t.step.partition)
			t.step.parcels = append(t.step.parcels, streamParcel{stream, p})
			t.partitions.Read(t.step.partition)
		}
	}
	return nil
}

func (t *spoutTask) Partition(name string) {
	if name == t.step.partition {
		return
	}
	if err := t.closeFrames(); err != nil {
		panic(err)
	}
	t.step.partition = name
}

func (t *spoutTask) Frame(stream string) *tuple.Frame {
	t.partitions.Emitting()
	return t.emitter.Frame(stream)
}

func (t *spoutTask) Track(stream string, id any) {
	if _, hears := t.reader.(topology.Acker); !hears {
		panic(errors.New("a Reader that tracks tuples needs the methods Ack and Fail"))
	}
	filling := &t.stream(stream).filling
	filling.trees.Attach(filling.frame.Len()-1, t.trees.Track(id))
}

func (t *spoutTask) Reject(raw []byte, offset int64, reason error) {
	t.rejected = append(t.rejected, deadletter.Letter{
		Component: t.node.Name, Reason: reason.Error(), Raw: string(raw[:min(len(raw), rawKept)]),
		Spout: t.node.Name, Partition: t.step.partition, Offset: offset,
	})
}

func (t *spoutTask) SetPosition(key string, position topology.Position) {
	t.step.moves[key] = &position
}
func (t *spoutTask) ForgetPosition(key string)   { t.step.moves[key] = nil }
func (t *spoutTask) Ahead(partition string) bool { return t.partitions.Ahead(partition) }

func (t *spoutTask) SetLag(partition string, lag topology.Lag) {
	if t.partitions.SetLag(partition, lag) {
		t.step.lagChanged.Store(true)
	}
}
