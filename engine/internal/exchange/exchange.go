// Package exchange carries frames and event-time clocks between workers.
//
// Outward they go through an outbox like any sink's, so they are saved before they are sent. Each message has a
// number, by which the receiver drops repeats. Inward the exchange is a bolt that comes before all others in a wave,
// and hands each frame to the task that it is for.
package exchange

import (
	"context"
	"sync"
	"time"

	"github.com/downspout-go/downspout/engine/internal/commit"
	"github.com/downspout-go/downspout/engine/internal/outbox"
	"github.com/downspout-go/downspout/engine/internal/run"
	"github.com/downspout-go/downspout/internal/checkpoint"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// The components that the exchange adds to a topology.
const (
	Name        = "exchange"
	InboundName = "exchange-in"
)

// An Address says which task a frame is for, and where the frame comes from.
type Address struct {
	To        string `json:"to,omitempty"`
	Input     string `json:"input,omitempty"`
	Task      int    `json:"task,omitempty"`
	FromTask  int    `json:"from_task,omitempty"`
	Spout     string `json:"spout,omitempty"`
	Partition string `json:"partition,omitempty"`
	Received  int64  `json:"received,omitempty"`
	// Disorder is that of the rows, by which they are late at any pace: see package eventtime.
	Disorder []time.Duration `json:"disorder,omitempty"`
}

// A header is the first line of a message, in JSON. A saved frame follows, unless it reports a clock.
type header struct {
	Version int    `json:"v"`
	Sender  string `json:"sender"` // the sending worker's state ID
	Number  uint64 `json:"n"`
	Address
	Clock *checkpoint.Clock `json:"clock,omitempty"`
}

const version = 1

// A Receiver hands a saved frame to the task that it is for. A message that is rejected becomes a dead letter,
// and any other error ends the run.
type Receiver func(address Address, frame []byte) (rejected, err error)

// An Exchange is a topology.Bolt, its one Executor, and a [checkpoint.Part] that comes before the outboxes.
type Exchange struct {
	run       *run.Run
	courier   topology.Courier
	component *run.Component
	receive   Receiver
	// heard has the number of the last message from each sender.
	heard *commit.Source

	// mu guards the sending side, which every task uses.
	mu      sync.Mutex
	batch   *outbox.Appender
	number  uint64
	scratch *tuple.Frame
	message []byte

	// Only waves, and Execute between them, use the clocks.
	sent          map[string]checkpoint.Clock // by component
	remote        map[clockKey]checkpoint.Clock
	settling      bool
	clocksChanged bool
}

// Add adds an exchange to a topology. Outbound delivers each row's field "message", in order, to the worker in its
// field "worker". Inbound emits this worker's messages.
func Add(t *topology.Topology, r *run.Run, inbound topology.Spout, outbound topology.Courier) *Exchange {
	x := &Exchange{
		run: r, courier: outbound, scratch: outboundSchema.NewFrame(),
		sent: map[string]checkpoint.Clock{}, remote: map[clockKey]checkpoint.Clock{},
	}
	t.Spout(InboundName, inbound)
	t.Bolt(Name, x).From(InboundName)
	return x
}

// Attach gives the exchange what it works with, once the checkpoint is loaded and before the bolt is opened.
func (x *Exchange) Attach(component *run.Component, out *outbox.Outbox, heard *commit.Source, receive Receiver) {
	x.component = component
	x.batch = out.Join(0, x.courier, 0)
	x.heard = heard
	x.receive = receive
	last := x.run.Last.Load()
	x.number = last.ID // Higher than any that an earlier run used.
	x.settling = last.Settling || last.Stopped
	for _, clock := range last.Clocks {
		x.hearClock(clock)
	}
}

// Needs implements topology.Needer.
func (*Exchange) Needs(context.Context, topology.Inquiry) (topology.Demand, error) {
	return topology.Demand{}, nil
}

// Declare implements topology.Bolt.
func (*Exchange) Declare(d *topology.Declaration) error {
	d.Single = true
	return nil
}

// Open implements topology.Bolt.
func (x *Exchange) Open(context.Context, *topology.Task) (topology.Executor, error) { return x, nil }

// AddTo implements checkpoint.Part. It seals the open batch, so that the checkpoint lets it be sent.
func (x *Exchange) AddTo(draft *checkpoint.Draft) {
	x.batch.Seal()
	draft.Settling = x.settling
	for _, clock := range x.remote {
		draft.Clocks = append(draft.Clocks, clock)
	}
	draft.ChangedIf(x.clocksChanged)
	x.clocksChanged = false
}

// Saved implements checkpoint.Part.
func (*Exchange) Saved() {}
