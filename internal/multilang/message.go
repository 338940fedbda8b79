package multilang

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/downspout-go/downspout/internal/rows"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// A Message is anything that a child says.
type Message struct {
	Command string          `json:"command"`
	ID      json.RawMessage `json:"id"`
	PID     json.RawMessage `json:"pid"`

	Tuple       []json.RawMessage `json:"tuple"`
	Stream      string            `json:"stream"`
	Task        int               `json:"task"`
	Anchors     ids               `json:"anchors"`
	NeedTaskIDs *bool             `json:"need_task_ids"`

	Text  string `json:"msg"`
	Level *int   `json:"level"`
}

// ids are tuple ids, of which a single one may come without a list.
type ids []json.RawMessage

func (l *ids) UnmarshalJSON(text []byte) error {
	if text[0] == '[' || text[0] == 'n' {
		return json.Unmarshal(text, (*[]json.RawMessage)(l))
	}
	*l = ids{bytes.Clone(text)}
	return nil
}

// AwaitsTaskIDs reports whether the child waits to hear which tasks got the tuple that it emitted.
func (m *Message) AwaitsTaskIDs() bool {
	return m.Task == 0 && (m.NeedTaskIDs == nil || *m.NeedTaskIDs)
}

// Write adds an emitted tuple to the task's output, or nothing if it does not fit.
func (m *Message) Write(w *rows.Writer, out interface{ Direct(string, int) }, task *topology.Task, parent int) error {
	stream := cmp.Or(m.Stream, topology.Default)
	if m.Task != 0 && !slices.ContainsFunc(task.Subscribers[stream], func(s topology.Subscriber) bool {
		return slices.Contains(task.TaskIDs[s.Component], m.Task)
	}) {
		return fmt.Errorf("task %d does not read stream %q", m.Task, stream)
	}
	err := w.WriteJSON(stream, m.Task != 0, parent, m.Tuple)
	if err == nil && m.Task != 0 {
		out.Direct(stream, m.Task)
	}
	return err
}

// Summary returns the last line of an error's text, which in Python's tracebacks is the cause.
func (m *Message) Summary() string {
	text := strings.TrimSpace(m.Text)
	return text[strings.LastIndexByte(text, '\n')+1:]
}

// maxMessage leaves room for a message of the largest size that JSON has escaped.
const maxMessage = 8 * topology.MaxMessageSize

var errTooLarge = fmt.Errorf("the program wrote more than %d MiB without the line \"end\"", maxMessage>>20)

// readMessage returns nil at the end of the output.
func readMessage(lines *bufio.Scanner) (*Message, error) {
	var text []byte
	for lines.Scan() {
		if string(lines.Bytes()) != "end" {
			if text = append(append(text, lines.Bytes()...), '\n'); len(text) > maxMessage {
				return nil, errTooLarge
			}
			continue
		}
		message := new(Message)
		if err := json.Unmarshal(text, message); err != nil {
			return nil, fmt.Errorf("the program wrote %s, which is not a message (%w); it must print anything else to standard error",
				tuple.Quote(bytes.TrimSpace(text)), err)
		}
		return message, nil
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return nil, errTooLarge
	}
	return nil, nil
}
