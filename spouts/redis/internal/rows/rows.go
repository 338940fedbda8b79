// Package rows is the shape of the rows that all of the Redis spouts emit.
package rows

import (
	"errors"

	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// Facts about a message, beside tuple.RawField and tuple.OffsetField.
const (
	ChannelField    = "_channel" // the channel, stream or list that it came from
	ReceivedAtField = "_received_at"
)

// NoOffset stands for an offset that does not fit the field, which is then null.
const NoOffset = -1

// ErrOversize is the reason for the dead letter of a message that is too large.
var ErrOversize = errors.New("the message is larger than the limit of " + option.Size(topology.MaxMessageSize).String())

// Declare declares the spout's stream.
func Declare(d *topology.Declaration) {
	d.Stream(topology.Default,
		tuple.Field{Name: tuple.RawField, Type: tuple.String},
		tuple.Field{Name: tuple.OffsetField, Type: tuple.Int},
		tuple.Field{Name: ChannelField, Type: tuple.String},
		tuple.Field{Name: ReceivedAtField, Type: tuple.Time})
}

// An Appender appends messages to one frame.
type Appender struct {
	frame                            *tuple.Frame
	raw, offset, channel, receivedAt *tuple.Column
}

// To returns an Appender for a frame of the declared stream.
func To(frame *tuple.Frame) *Appender {
	return &Appender{
		frame:      frame,
		raw:        frame.Named(tuple.RawField),
		offset:     frame.Named(tuple.OffsetField),
		channel:    frame.Named(ChannelField),
		receivedAt: frame.Named(ReceivedAtField),
	}
}

// Add appends a message that was received at a time in Unix nanoseconds.
func (a *Appender) Add(raw []byte, offset int64, channel []byte, receivedAt int64) {
	a.raw.AppendBytes(raw)
	if offset == NoOffset {
		a.offset.AppendNull()
	} else {
		a.offset.AppendInt(offset)
	}
	if a.channel != nil {
		a.channel.AppendBytes(channel)
	}
	if a.receivedAt != nil {
		a.receivedAt.AppendInt(receivedAt)
	}
	a.frame.EndRow(tuple.NoParent)
}
