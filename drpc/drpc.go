// Package drpc answers calls with a topology, as Storm's distributed RPC does.
//
// A [Spout] is a function: each call leaves it as a tuple of a request id and the arguments. Bolts work on
// the call in parallel, and [Return] hands the result to the caller. [Linear] wires a chain of them:
//
//	reach := drpc.Linear(t, "reach",
//		drpc.Stage{Name: "followers", Bolt: followers, Tasks: 12},
//		drpc.Stage{Name: "count", Bolt: count})
//	go engine.Run(ctx, t, engine.Options{})
//	result, err := reach.Call(ctx, "foo.com/blog/1")
//
// Calls also come over HTTP: see [Server] and [Client]. Nothing of a call is saved, so it never waits for
// a disk, and it fails if the process ends.
package drpc

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/downspout-go/downspout/tuple"
)

const (
	// RequestField leads every tuple of a call, and holds the call's id.
	RequestField = "request"
	// ArgsField holds a call's arguments, in the spout's tuples.
	ArgsField = "args"
	// ResultField is what [Return] answers with, if its input has several fields.
	ResultField = "result"
	// Done is the stream on which each task of a [Spout] or a [Bolt] says that it has no more for a call.
	// Queues keep their order, so no count of tuples is needed.
	Done = "done"
)

// Why a call has no result. Test for them with errors.Is, in the process or through a [Client].
var (
	ErrFailed   = errors.New("the call failed")
	ErrTimeout  = errors.New("the call timed out")
	ErrUnknown  = errors.New("unknown function")
	ErrTooLarge = errors.New("the arguments are too large")
	ErrBusy     = errors.New("too many calls at once")
	ErrShutdown = errors.New("the topology is not running")
)

var requestField = tuple.Field{Name: RequestField, Type: tuple.Int}

// A call is a caller who waits. Its context ends with the first outcome.
type call struct {
	id   int64
	args string
	ctx  context.Context
	end  context.CancelCauseFunc

	gauges sync.Map // by component
}

// An answer is the outcome of a call that worked.
type answer struct{ result string }

func (answer) Error() string { return "the call has been answered" }

// waiting has the process's calls by id, which is all that a bolt needs to reach a caller.
var (
	waiting sync.Map
	lastID  atomic.Int64
)

// firstID keeps a tuple that was saved by an earlier process from matching a call of this one. Ids stay
// below 2^53, which a JavaScript bolt can hold.
var firstID = time.Now().UnixMicro()

// findCall returns nil for a call that is over.
func findCall(id int64) *call {
	found, _ := waiting.Load(id)
	c, _ := found.(*call)
	return c
}

func (c *call) isOver() bool { return c == nil || c.ctx.Err() != nil }
