package kafkawriter

import (
	"math"
	"slices"

	"github.com/segmentio/kafka-go"

	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

const (
	// dealBytes is how much of a batch is turned into messages at a time.
	dealBytes = 2 << 20
	// runBytes of messages without a key go to one partition, and then the next has its turn.
	runBytes = 128 << 10
)

type message struct {
	row        int
	key, value []byte
}

// A dealer turns a batch's rows into messages, and deals them to the partitions' queues.
type dealer struct {
	queues    []queue
	indexes   []int  // of the partitions, for the balancer
	dealt     int    // rows of the batch
	text      []byte // what the queued messages borrow from
	turn      int    // whose it is among the partitions, for messages without a key
	addressed bool   // rows name their partition: see NewAddressed
}

func (d *dealer) reset(partitions int) {
	d.dealt, d.queues, d.indexes = 0, slices.Grow(d.queues[:0], partitions)[:partitions], d.indexes[:0]
	for i := range d.queues {
		d.queues[i].messages, d.queues[i].limit, d.indexes = nil, math.MaxInt32, append(d.indexes, i)
	}
}

// deal refills the queues once they are all empty, and reports whether there is anything to send.
func (d *dealer) deal(batch topology.Batch, leaders []string) bool {
	if slices.ContainsFunc(d.queues, func(q queue) bool { return len(q.messages) > 0 }) {
		return true
	}
	d.text = slices.Grow(d.text[:0], dealBytes)
	before, first, runEnd := d.dealt, 0, 0
	for _, frame := range batch.Frames {
		if d.dealt >= first+frame.Len() || len(d.text) >= dealBytes {
			first += frame.Len()
			continue
		}
		key, value, object := frame.Named(KeyColumn), frame.Named(ValueColumn), withoutKey(frame)
		if d.addressed {
			value = frame.Column(1)
		}
		for ; d.dealt < first+frame.Len() && len(d.text) < dealBytes; d.dealt++ {
			row, start, m := d.dealt-first, len(d.text), message{row: d.dealt}
			if value != nil {
				d.text = value.AppendText(d.text, row)
			} else {
				d.text = object.Tuple(row).AppendJSON(d.text)
			}
			m.value = d.text[start:]
			var partition int
			switch {
			case d.addressed:
				partition = int(frame.Column(0).Ints()[row])
			case key != nil && !key.IsNull(row):
				d.text = key.AppendText(d.text, row)
				m.key = d.text[start+len(m.value):]
				partition = kafka.Murmur2Balancer{}.Balance(kafka.Message{Key: m.key}, d.indexes...)
			default:
				for ; start >= runEnd || !isLeader(leaders[d.turn%len(leaders)]); d.turn++ {
					runEnd = start + runBytes
				}
				partition = d.turn % len(leaders)
			}
			d.queues[partition].messages = append(d.queues[partition].messages, m)
		}
		first += frame.Len()
	}
	return d.dealt > before
}

// withoutKey hides the key's column, which is the last.
func withoutKey(frame *tuple.Frame) *tuple.Frame {
	count := frame.Schema().Index(KeyColumn)
	if count < 0 {
		return frame
	}
	columns := make([]*tuple.Column, count)
	for i := range columns {
		columns[i] = frame.Column(i)
	}
	return frame.View(tuple.MustSchema(frame.Schema().Fields()[:count]...), columns)
}
