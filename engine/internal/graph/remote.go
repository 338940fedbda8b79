package graph

import (
	"errors"
	"fmt"
	"time"

	"github.com/downspout-go/downspout/engine/internal/deadletter"
	"github.com/downspout-go/downspout/engine/internal/exchange"
	"github.com/downspout-go/downspout/tuple"
)

// sendAway hands a frame for a task in another worker to the exchange.
func (r *route) sendAway(task int, p parcel) {
	g := r.to.graph
	address := exchange.Address{
		To: r.to.Name, Input: inputName(r.to.Inputs[r.input]), Task: task, FromTask: p.sender, Disorder: p.order.Disorder,
	}
	g.parts.Exchange.Send(address, p.frame)
	g.unsaved.Add(p.trees) // The exchange asks for the checkpoint itself.
	p.frame.Release()
}

// receive is the exchange's Receiver. The frame may have been made under another config.
func (g *Graph) receive(address exchange.Address, saved []byte) (rejected, err error) {
	to := g.node(address.To)
	if to == nil || to.Bolt == nil {
		return fmt.Errorf("another worker sent tuples for %q, which is not a bolt here", address.To), nil
	}
	input := to.inputFor(address.Input)
	frame, rejected := tuple.Decode(saved, to.Inputs[input].Schema)
	if rejected != nil {
		return rejected, nil
	}
	source := tuple.Source{Spout: address.Spout, Partition: address.Partition}
	frame.SetSource(source)
	if frame.Schema() != to.Inputs[input].Schema {
		frame = to.refit(input, frame)
		frame.SetSource(source)
	}
	frame.SetReceived(time.Unix(0, address.Received))
	p := parcel{frame: frame, sender: address.FromTask}
	if len(address.Disorder) == frame.Len() { // Otherwise refit has taken rows out, or none was behind.
		p.order.Disorder = address.Disorder
	}
	return nil, to.inject(input, address.Task, p)
}

var errOtherConfig = errors.New("a worker sent it under another config")

// refit returns the tuples of a frame with the fields of the bolt's input. Those that do not fit become its
// dead letters.
func (n *node) refit(input int, sent *tuple.Frame) *tuple.Frame {
	frame := n.Inputs[input].Schema.NewFrame()
	missing := n.missingField(input, sent.Schema())
	for row := range sent.Len() {
		err := errOtherConfig
		if missing == "" {
			err = appendByName(frame, sent.Tuple(row), tuple.NoParent)
		}
		if err != nil {
			letter := deadletter.New(n.Name, n.cameBy(input), sent.Tuple(row), err, false)
			deadletter.NoteLack(&letter, missing)
			n.graph.parts.Letters.Post(letter)
		}
	}
	return frame
}
