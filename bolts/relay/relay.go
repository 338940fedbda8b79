package relay

import (
	"bytes"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// A Relay passes on the rows of one task. For each frame, call Begin, fill the made columns with one value for
// each row, and send.
type Relay struct {
	// Columns are the current frame's and the made ones, by the numbers that the Layout gave.
	Columns []*tuple.Column

	layout  *Layout
	sources map[string][]int // for each stream that is read, the column behind each field
	keys    [][]byte         // the claimed names, as JSON has them

	in       *tuple.Frame
	out      topology.Output
	rejected []bool // empty while there are none
	rows     []int32
	runs     []run
	object   []byte
}

type run struct{ from, to int }

// Open returns the Relay for one task.
func (l *Layout) Open(task *topology.Task) *Relay {
	r := &Relay{layout: l, sources: map[string][]int{}}
	for _, field := range l.columns {
		r.Columns = append(r.Columns, tuple.NewColumn(field))
	}
	for stream, schema := range task.Outputs {
		for _, field := range schema.Fields() {
			r.sources[stream] = append(r.sources[stream], l.outputs[l.index(field.Name)].column)
		}
	}
	for _, name := range l.claimed {
		r.keys = append(r.keys, tuple.AppendQuoted(nil, []byte(name)))
	}
	return r
}

// Used reports whether a column is wanted downstream. One that is not need not be filled.
func (r *Relay) Used(column int) bool {
	for _, sources := range r.sources {
		if slices.Contains(sources, column) {
			return true
		}
	}
	return false
}

// Begin starts on a frame, and empties the made columns.
func (r *Relay) Begin(in *tuple.Frame, out topology.Output) {
	r.in, r.out = in, out
	r.rejected = r.rejected[:0]
	for i, column := range r.Columns {
		if i < len(in.Schema().Fields()) {
			r.Columns[i] = in.Column(i)
		} else {
			column.Truncate(0)
		}
	}
}

// Reject makes a dead letter of a row, once, and leaves it out of SendAll.
func (r *Relay) Reject(row int, reason error) {
	if len(r.rejected) == 0 {
		r.rejected = append(r.rejected, make([]bool, r.in.Len())...)
	}
	if !r.rejected[row] {
		r.rejected[row] = true
		r.out.Reject(r.in.Tuple(row), reason)
	}
}

// SendAll emits on the default stream the rows that were not rejected.
func (r *Relay) SendAll() {
	rows := tuple.Sequence(r.in.Len())
	if len(r.rejected) > 0 {
		r.rows = slices.DeleteFunc(append(r.rows[:0], rows...), func(row int32) bool { return r.rejected[row] })
		rows = r.rows
	}
	r.Send(topology.Default, rows)
}

// Send emits the listed rows, which may repeat. It skips a column of the stream's frame that the caller has
// filled already. A bolt that makes many rows of one calls Send and then [topology.Output.Flush] for about
// every [tuple.FrameRows] rows or [tuple.FrameBytes] bytes.
func (r *Relay) Send(stream string, rows []int32) {
	if len(rows) == 0 {
		return
	}
	r.runs = r.runs[:0]
	for i, row := range rows {
		if i == 0 || row != rows[i-1]+1 {
			r.runs = append(r.runs, run{from: int(row)})
		}
		r.runs[len(r.runs)-1].to = int(row) + 1
	}
	frame := r.out.Frame(stream)
	for i, source := range r.sources[stream] {
		switch dst, src := frame.Column(i), r.Columns[source]; {
		case dst.Len() > frame.Len():
		case r.hasClaimedKey(src):
			r.appendUnclaimed(dst, src, rows)
		case 4*len(r.runs) > len(rows): // Runs this short cost more than they save.
			dst.AppendRows(src, rows)
		default:
			for _, run := range r.runs {
				dst.AppendRange(src, run.from, run.to)
			}
		}
	}
	frame.EndRows(rows)
}

func (r *Relay) hasClaimedKey(src *tuple.Column) bool {
	if src.Field().Name != tuple.ExtraField || src.Type() != tuple.JSON && src.Type() != tuple.String {
		return false
	}
	joined, _ := src.Strings()
	return r.layout.scrubbed != nil || slices.ContainsFunc(r.keys, func(key []byte) bool { return bytes.Contains(joined, key) })
}

func (r *Relay) appendUnclaimed(dst, src *tuple.Column, rows []int32) {
	for _, row := range rows {
		extra := gjson.ParseBytes(src.Bytes(int(row)))
		if !extra.IsObject() {
			dst.AppendRange(src, int(row), int(row)+1)
			continue
		}
		r.object = r.layout.appendWithout(r.object[:0], extra, r.layout.claimed)
		dst.AppendBytes(r.object)
	}
}
