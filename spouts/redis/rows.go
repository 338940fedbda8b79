package redis

import (
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// Facts about a message, beside tuple.RawField and tuple.OffsetField.
const (
	channelField    = "_channel" // the channel, stream or list that it came from
	receivedAtField = "_received_at"
)

var errOversize = errors.New("the message is larger than the limit of " + option.Size(topology.MaxMessageSize).String())

func declareFields(d *topology.Declaration) {
	d.Stream(topology.Default,
		tuple.Field{Name: tuple.RawField, Type: tuple.String}, tuple.Field{Name: tuple.OffsetField, Type: tuple.Int},
		tuple.Field{Name: channelField, Type: tuple.String}, tuple.Field{Name: receivedAtField, Type: tuple.Time})
}

// rows appends messages to one frame.
type rows struct {
	frame                            *tuple.Frame
	raw, offset, channel, receivedAt *tuple.Column
	bytes                            int
}

func newRows(out topology.SpoutOutput, partition string) rows {
	out.Partition(partition)
	frame := out.Frame(topology.Default)
	return rows{
		frame: frame, raw: frame.Named(tuple.RawField), offset: frame.Named(tuple.OffsetField),
		channel: frame.Named(channelField), receivedAt: frame.Named(receivedAtField),
	}
}

func (r *rows) add(raw []byte, offset int64, channel []byte, receivedAt int64) {
	if r.bytes == 0 {
		r.frame.SetReceived(time.Unix(0, receivedAt))
	}
	r.raw.AppendBytes(raw)
	if offset == noOffset {
		r.offset.AppendNull()
	} else {
		r.offset.AppendInt(offset)
	}
	if r.channel != nil {
		r.channel.AppendBytes(channel)
	}
	if r.receivedAt != nil {
		r.receivedAt.AppendInt(receivedAt)
	}
	r.frame.EndRow(tuple.NoParent)
	r.bytes += len(raw) + len(channel)
}

func (r *rows) full() bool { return r.bytes >= tuple.FrameBytes || r.frame.Len() >= tuple.FrameRows }

// checkNames refuses an empty or repeated name in a list option.
func checkNames(key string, names []string) error {
	for i, name := range names {
		switch key := key + "." + strconv.Itoa(i); {
		case name == "":
			return option.Errorf(key, "is empty; write a name, or remove it")
		case slices.Index(names, name) < i:
			return option.Errorf(key, "%q is listed twice; remove one", name)
		}
	}
	return nil
}

// aheadPause is how long a spout waits before it asks again whether it is too far ahead in event time.
const aheadPause = 50 * time.Millisecond
