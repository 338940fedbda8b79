package engine

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// The components that the engine adds when tuples cross workers.
const (
	exchangeName = "exchange"
	// InboundName is the spout that reads what other workers send.
	InboundName = "exchange-in"
)

const (
	// exchangeDelay is how long tuples for other workers wait for more to share their checkpoint.
	exchangeDelay = 200 * time.Millisecond
	// exchangeBytes of them do not wait.
	exchangeBytes = 16 << 20
	// messageBytes keeps a message under Kafka's default limit, unless one row passes it.
	messageBytes = 512 << 10
)

// An exchange carries frames to tasks in other workers. Outward they are an outbox like any sink's, so they
// are saved before they are sent; each has a number, by which the receiver drops repeats. Inward the exchange
// is a bolt that comes before all others in a wave, and hands each frame to the task that it is for.
type exchange struct {
	courier topology.Courier
	node    *node

	mu      sync.Mutex
	open    openBatch
	number  uint64
	scratch *tuple.Frame
	message []byte
	trees   trees

	// clocks are those that this worker last sent, by component. Those that it has heard are saved as
	// positions, since they come only when they change.
	clocks map[string]sharedClock
}

// A header is the first line of a message, in JSON. A saved frame follows, unless it reports a clock.
type header struct {
	Version int    `json:"v"`
	Sender  string `json:"sender"` // the sending worker's state ID
	Number  uint64 `json:"n"`

	To        string `json:"to,omitempty"`
	Input     string `json:"input,omitempty"`
	Task      int    `json:"task,omitempty"`
	FromTask  int    `json:"from_task,omitempty"`
	Spout     string `json:"spout,omitempty"`
	Partition string `json:"partition,omitempty"`
	Received  int64  `json:"received,omitempty"`

	Clock *sharedClock `json:"clock,omitempty"`
}

const exchangeVersion = 1

var outboundMessages = tuple.MustSchema(tuple.Field{Name: "worker", Type: tuple.Int}, tuple.Field{Name: "message", Type: tuple.String})

func (w Worker) addExchange(t *topology.Topology) *exchange {
	if w.Inbound == nil {
		return nil
	}
	x := &exchange{courier: w.Outbound, scratch: outboundMessages.NewFrame(), clocks: map[string]sharedClock{}}
	t.Spout(InboundName, w.Inbound)
	t.Bolt(exchangeName, x).From(InboundName)
	return x
}

// attach puts the exchange before the other bolts, which it feeds.
func (x *exchange) attach(e *Engine) {
	if x != nil {
		x.node = e.node(exchangeName)
		e.nodes = slices.DeleteFunc(e.nodes, func(n *node) bool { return n == x.node })
		e.nodes = slices.Insert(e.nodes, slices.Index(e.nodes, e.node(InboundName))+1, x.node)
	}
}

func (*exchange) Needs(context.Context, topology.Inquiry) (topology.Demand, error) {
	return topology.Demand{}, nil
}

func (*exchange) Declare(d *topology.Declaration) error {
	d.Single = true
	return nil
}

func (x *exchange) Open(context.Context, *topology.Task) (topology.Executor, error) {
	n := x.node
	x.open.outbox = &outbox{node: n, couriers: []topology.Courier{x.courier}, window: math.MaxInt}
	n.outbox, n.positions.current = x.open.outbox, n.saved.Positions
	if n.engine.manifest.Load().Stopped {
		n.positions.set(settlingKey, topology.Position{Offset: 1})
	}
	x.number = n.engine.manifest.Load().ID // Higher than any that an earlier run used.
	return x, nil
}

// send takes over a parcel for a task in another worker.
func (x *exchange) send(r *route, task int, p parcel) error {
	defer p.frame.Release()
	source := p.frame.Source()
	h := header{To: r.to.Name, Input: inputName(r.to.Inputs[r.input]), Task: task, FromTask: p.sender, Spout: source.Spout, Partition: source.Partition}
	if at, known := p.frame.Received(); known {
		h.Received = at.UnixNano()
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	x.trees = append(x.trees, p.trees...)
	for from, to := 0, 0; from < p.frame.Len(); from = to {
		for to = p.frame.Len(); to-from > 1 && p.frame.Size(from, to) > messageBytes; {
			to = (from + to) / 2
		}
		x.post(task%x.node.engine.worker.Count, h, p.frame.Encode(nil, from, to))
	}
	return nil
}

// post is called with mu held.
func (x *exchange) post(worker int, h header, body [][]byte) {
	e := x.node.engine
	x.number++
	h.Version, h.Sender, h.Number = exchangeVersion, e.manifest.Load().StateID, x.number
	line, _ := json.Marshal(h) // Strings and numbers cannot fail.
	x.message = append(append(x.message[:0], line...), '\n')
	for _, part := range body {
		x.message = append(x.message, part...)
	}
	x.scratch.Truncate(0)
	x.scratch.Column(0).AppendInt(int64(worker))
	x.scratch.Column(1).AppendBytes(x.message)
	x.scratch.EndRow(tuple.NoParent)
	x.open.Append(x.scratch, 0, 1)
	if messages, size := x.open.Open(); size >= min(exchangeBytes, int(e.budget.limit)/batchShare) {
		e.checkpointDue.raise()
	} else if messages == 1 {
		time.AfterFunc(exchangeDelay, e.checkpointDue.raise)
	}
}

// seal ends the batch at a cut, and returns the trees that its being saved will settle.
func (x *exchange) seal() (saved trees) {
	if x != nil {
		x.open.Seal()
		saved, x.trees = x.trees, nil
	}
	return saved
}

func (x *exchange) Execute(_ context.Context, in *tuple.Frame, out topology.Output) error {
	out.Flush() // What is handed on cannot be taken back, so the engine must not repeat this call.
	for row := range in.Len() {
		line, body, _ := bytes.Cut(in.Named(tuple.RawField).Bytes(row), []byte("\n"))
		var h header
		if err := json.Unmarshal(line, &h); err != nil || h.Sender == "" {
			out.Reject(in.Tuple(row), errors.New("not a message from another worker"))
			continue
		}
		if h.Version != exchangeVersion {
			return fmt.Errorf("another worker sends format version %d, and this release reads version %d; run a newer release", h.Version, exchangeVersion)
		}
		// A replayed dead letter has an old number, and yet its tuples have not been taken in.
		if replayed := out.(*boltTask).in.sender == fromReplay; !replayed && x.isRepeat(in.Source().Partition, h) {
			x.node.meters.get(meterRepeats).Add(1)
			continue
		}
		if h.Clock != nil {
			x.hearClock(*h.Clock)
		} else if err := x.receive(h, body, func(err error) { out.Reject(in.Tuple(row), err) }); err != nil {
			return err
		}
	}
	return nil
}

// isRepeat reports whether a message has come before, and notes that it now has.
func (x *exchange) isRepeat(partition string, h header) bool {
	key := partition + " from " + h.Sender
	if int64(h.Number) <= x.node.positions.get(key).Offset {
		return true
	}
	x.node.positions.set(key, topology.Position{Offset: int64(h.Number)})
	return false
}

// receive hands on a frame, which was perhaps made under another config.
func (x *exchange) receive(h header, body []byte, reject func(error)) error {
	to := x.node.engine.node(h.To)
	if to == nil || to.Bolt == nil {
		reject(fmt.Errorf("another worker sent tuples for %q, which is not a bolt here", h.To))
		return nil
	}
	input := to.inputFor(h.Input)
	frame, err := tuple.Decode(body, to.Inputs[input].Schema)
	if err != nil {
		reject(err)
		return nil
	}
	source := tuple.Source{Spout: h.Spout, Partition: h.Partition}
	if frame.SetSource(source); frame.Schema() != to.Inputs[input].Schema {
		frame = to.refit(input, frame)
		frame.SetSource(source)
	}
	frame.SetReceived(time.Unix(0, h.Received))
	return to.inject(input, h.Task, parcel{frame: frame, sender: h.FromTask})
}

// refit returns the tuples of a frame with the fields of the bolt's input. Those that do not fit become its
// dead letters.
func (n *node) refit(input int, sent *tuple.Frame) *tuple.Frame {
	frame, missing := n.Inputs[input].Schema.NewFrame(), n.missingField(input, sent.Schema())
	n.engine.ledger.Lock()
	defer n.engine.ledger.Unlock()
	for row := range sent.Len() {
		var err error
		if missing != "" {
			err = errors.New("a worker sent it under another config" + lackNote(missing))
		} else {
			err = appendByName(frame, sent.Tuple(row), tuple.NoParent)
		}
		if err != nil {
			n.engine.post(newLetter(n, inputName(n.Inputs[input]), sent.Tuple(row), err))
		}
	}
	return frame
}
