package parse

import (
	"bytes"
	"cmp"
	"context"
	"fmt"

	"github.com/downspout-go/downspout/bolts/parse/internal/format"
	"github.com/downspout-go/downspout/bolts/parse/internal/otlp"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// An executor is one task. It cuts messages into events, and gives each to the format that fits it best.
type executor struct {
	bolt    *Bolt
	routes  []*route
	readers []*reader // of all routes
	headers *headers  // nil unless a format has header lines
	parts   parts     // has no state unless an envelope splits long lines
	json    bool      // as in the plan, here for the inner loop
	otlp    bool
	simple  bool // its messages are text
	// blocks, if set, reads the usual lines of the first format.
	blocks *blockReader

	text         int    // the input's field that is parsed
	echo         int    // the same field in the output, or -1
	indexes      int    // IndexField in the output, or -1
	outerIndexes int    // IndexField in the input, or -1
	passed       []pass // the input's other fields
	passesText   bool   // rows may hold the whole of the parsed field

	events   []format.Item
	misses   []miss
	inflater inflater
	splitter otlp.Splitter
	guesser  format.Guesser
	reporter

	// These last for one call.
	in       *tuple.Frame
	out      topology.Output
	frame    *tuple.Frame
	parents  []int32 // of the rows that are not yet complete
	repeated int     // bytes of input fields that go into more than one of them
	index    int64   // of the event in its message
	joined   []byte  // all the parts of the event, if it came in several
}

type pass struct{ from, to int }

func newExecutor(b *Bolt, task *topology.Task) (topology.Executor, error) {
	p := b.plan
	e := &executor{bolt: b, json: p.json, otlp: p.otlp, reporter: newReporter(p, task)}
	for _, planned := range p.routes {
		r := new(route)
		for _, envelope := range planned.envelopes {
			r.openers = append(r.openers, envelope.NewOpener())
		}
		for _, layout := range planned.layouts {
			reader := newReader(p, layout, task)
			reader.record.Envelopes = r.openers
			r.readers = append(r.readers, reader)
		}
		e.routes = append(e.routes, r)
		e.readers = append(e.readers, r.readers...)
	}
	e.findFields(task)
	e.simple = p.schemas == nil && !p.otlp
	if e.simple && len(e.routes[0].openers) == 0 && e.echo < 0 && e.indexes < 0 && (!p.json || e.readers[0].layout.JSON) {
		e.blocks = newBlockReader(e.readers[0])
	}
	var err error
	if p.headed {
		if e.headers, err = openHeaders(task); err != nil {
			return nil, err
		}
	}
	if p.splits {
		e.parts.state, err = topology.OpenState[unfinished](task, "parts")
		return joiner{e}, err
	}
	return e, nil
}

// findFields notes where the fields are that no format makes.
func (e *executor) findFields(task *topology.Task) {
	e.text = task.Input.Index(e.bolt.Field)
	e.echo, e.indexes, e.outerIndexes = -1, -1, -1
	if i := task.Input.Index(IndexField); i >= 0 && task.Input.Fields()[i].Type == tuple.Int {
		e.outerIndexes = i
	}
	for i, field := range task.Outputs[topology.Default].Fields() {
		switch _, made := e.bolt.plan.sources[field.Name]; {
		case made:
		case field.Name == IndexField:
			e.indexes = i
		case field.Name == e.bolt.Field && field.Type == tuple.String:
			e.echo = i
		default:
			e.passed = append(e.passed, pass{task.Input.Index(field.Name), i})
		}
		e.passesText = e.passesText || field.Name == e.bolt.Field && e.echo < 0
	}
}

func (e *executor) Execute(ctx context.Context, in *tuple.Frame, out topology.Output) error {
	e.in, e.out = in, out
	if err := e.fetchSchemas(ctx); err != nil {
		return err
	}
	e.begin()
	for _, r := range e.readers {
		if r.layout.Headed {
			e.headers.load(r, in.Source())
		}
	}
	joined, ends := in.Column(e.text).Strings()
	start := uint32(0)
	for row := 0; row < len(ends); row += format.BlockLines {
		block := ends[row:min(row+format.BlockLines, len(ends))]
		e.block(row, joined, start, block)
		start = block[len(block)-1]
	}
	e.complete()
	e.report(e.readers)
	return nil
}

// block parses the messages from row on, which begin at start in joined and end at ends.
func (e *executor) block(row int, joined []byte, start uint32, ends []uint32) {
	var usual uint64
	if e.blocks != nil {
		usual = e.blocks.scan(joined, start, ends)
	}
	oneLineEach, unescaped := false, false
	if usual == 0 {
		text := joined[start:ends[len(ends)-1]]
		oneLineEach = isOneLine(text)
		unescaped = e.simple && !e.bolt.plan.splits && bytes.IndexByte(text, '\\') < 0
	}
	e.promiseUnescaped(unescaped)
	for line := 0; line < len(ends); line++ {
		if count := format.Stretch(usual, line); count > 0 {
			line += e.stretch(row+line, line, count)
			if line == len(ends) {
				return
			}
		}
		if line > 0 {
			start = ends[line-1]
		}
		message := joined[start:ends[line]] // Its spare capacity lets a scanner read a whole word at its end.
		switch {
		case e.simple && e.isBare(message) && (oneLineEach || isOneLine(message)):
			e.index = 0
			e.event(row+line, message)
		case e.in.Column(e.text).IsNull(row + line):
			e.out.Reject(e.in.Tuple(row+line), fmt.Errorf("there is nothing to parse: the field %q is null", e.bolt.Field))
		default:
			e.message(row+line, message)
		}
	}
}

// stretch makes rows of count usual lines of the block, and returns how many it made before one that failed.
func (e *executor) stretch(row, line, count int) int {
	made := e.blocks.fillLines(line, line+count, e.in, row)
	for i := range made {
		e.parents = append(e.parents, int32(row+i))
	}
	if made < count {
		e.abandon(e.blocks.reader)
	}
	return made
}

// promiseUnescaped tells the formats whether the text that they get is sure to have no backslash. One search of a whole
// block costs less than one of each line.
func (e *executor) promiseUnescaped(sure bool) {
	for _, r := range e.readers {
		r.record.Unescaped = sure
	}
}

func (e *executor) begin() {
	e.frame = e.out.Frame(topology.Default)
	e.parents = e.parents[:0]
	e.repeated = 0
	for _, r := range e.readers {
		r.attach(e.frame)
	}
}

func (e *executor) complete() {
	for _, p := range e.passed {
		e.frame.Column(p.to).AppendRows(e.in.Column(p.from), e.parents)
	}
	e.frame.EndRows(e.parents)
}

// event makes a row or a dead letter of text.
func (e *executor) event(row int, text []byte) {
	made, err := e.parse(row, text)
	if e.joined != nil {
		text = e.joined
		e.joined = nil
	}
	if err != nil {
		if e.bolt.plan.schemas == nil {
			err = cmp.Or(describeBinary(text), err)
		}
		e.reject(row, text, err)
	}
	e.index++
	if !made {
		return
	}
	if e.echo >= 0 {
		e.frame.Column(e.echo).AppendBytes(text)
	}
	if e.indexes >= 0 {
		e.appendIndex(row, e.index-1)
	}
	if last := len(e.parents) - 1; last >= 0 && e.parents[last] == int32(row) {
		e.repeated += e.in.Size(row, row+1)
		if !e.passesText {
			e.repeated += len(text) - len(e.in.Column(e.text).Bytes(row))
		}
	}
	e.parents = append(e.parents, int32(row))
	// One message can make more than a frame should hold.
	if len(e.parents) >= 2*tuple.FrameRows || e.repeated > tuple.FrameBytes {
		e.complete()
		e.out.Flush()
		e.begin()
	}
}

// appendIndex numbers an event. One that an earlier parse has taken out of its message keeps that number in the millions.
func (e *executor) appendIndex(row int, index int64) {
	if e.outerIndexes >= 0 {
		index += 1_000_000 * e.in.Column(e.outerIndexes).Ints()[row]
	}
	e.frame.Column(e.indexes).AppendInt(index)
}

// Close says which keys were never seen, if the input was too short for that to have been said.
func (e *executor) Close() error {
	e.close(e.readers)
	return nil
}
