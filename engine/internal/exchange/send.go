package exchange

import (
	"encoding/json"
	"time"

	"github.com/downspout-go/downspout/engine/internal/run"
	"github.com/downspout-go/downspout/tuple"
)

const (
	// delay is how long tuples for other workers wait for more to share their checkpoint.
	delay = 200 * time.Millisecond
	// batchBytes of them do not wait.
	batchBytes = 16 << 20
	// messageBytes keeps a message under Kafka's default limit, unless one row passes it.
	messageBytes = 512 << 10
)

var outboundSchema = tuple.MustSchema(
	tuple.Field{Name: "worker", Type: tuple.Int},
	tuple.Field{Name: "message", Type: tuple.String},
)

// Send copies a frame for a task in another worker. It fills in the address's source.
func (x *Exchange) Send(address Address, frame *tuple.Frame) {
	address.Spout = frame.Source().Spout
	address.Partition = frame.Source().Partition
	if at, known := frame.Received(); known {
		address.Received = at.UnixNano()
	}
	disorder := address.Disorder
	x.mu.Lock()
	defer x.mu.Unlock()
	for from := 0; from < frame.Len(); {
		to := frame.Len()
		for to-from > 1 && frame.Size(from, to) > messageBytes {
			to = (from + to) / 2
		}
		if disorder != nil {
			address.Disorder = disorder[from:to]
		}
		x.post(address.Task%x.run.Workers, header{Address: address}, frame.Encode(nil, from, to))
		from = to
	}
}

// post is called with mu held.
func (x *Exchange) post(worker int, h header, body [][]byte) {
	x.number++
	h.Version = version
	h.Sender = x.run.Last.Load().StateID
	h.Number = x.number
	line, _ := json.Marshal(h) // Strings and numbers cannot fail.
	x.message = append(append(x.message[:0], line...), '\n')
	for _, part := range body {
		x.message = append(x.message, part...)
	}
	x.scratch.Truncate(0)
	x.scratch.Column(0).AppendInt(int64(worker))
	x.scratch.Column(1).AppendBytes(x.message)
	x.scratch.EndRow(tuple.NoParent)
	x.batch.Append(x.scratch, 0, 1)
	if messages, size := x.batch.Open(); size >= min(batchBytes, int(x.run.Budget.Limit())/run.BatchShare) {
		x.batch.Seal()
	} else if messages == 1 {
		time.AfterFunc(delay, x.run.CheckpointDue.Raise)
	}
}
