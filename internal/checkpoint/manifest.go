package checkpoint

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/downspout-go/downspout/topology"
)

// Version is that of the manifest, and of the records and dead letters beside it.
const Version = 2

// A Manifest is one checkpoint. Writing it is the commit point; the bulk is in the records it refers to.
type Manifest struct {
	Version    int                   `json:"version"`
	StateID    string                `json:"state_id"`
	ID         uint64                `json:"id"`
	Components map[string]*Component `json:"components,omitempty"`
	// Replayed are the files of dead letters that this checkpoint has taken back in.
	Replayed []uint64 `json:"replayed,omitempty"`
	// Void are the IDs that lie between a run's last checkpoint and the next run's first. A dead or frozen
	// process may have written dead letters under one, which do not count.
	Void []Span `json:"void,omitempty"`
	// Stopped says that the run ended here, with everything delivered.
	Stopped bool `json:"stopped,omitempty"`
	// Ran says that a run on this state has read a message, or was stopped with nothing wrong.
	Ran bool `json:"ran,omitempty"`

	// Clocks are the last that this worker has heard from the others, who send them only when they change.
	Clocks []Clock `json:"clocks,omitempty"`
	// Settling says that messages which other workers sent before the last clean stop may still be unread.
	Settling bool `json:"settling,omitempty"`
}

// A Clock is a component's place in event time in one worker, in Unix nanoseconds.
type Clock struct {
	Component string `json:"component"`
	Worker    int    `json:"worker"`
	// Generation is the state's. A clock from before a change in the number of workers no longer holds.
	Generation int `json:"generation"`
	// Progress is how far the component has come, and Hold is the earliest time that it may still emit.
	Progress int64 `json:"progress"`
	Hold     int64 `json:"hold"`
	Idle     bool  `json:"idle,omitempty"`
}

// A Span is the IDs after one and before another.
type Span struct {
	After  uint64 `json:"after"`
	Before uint64 `json:"before"`
}

// Component is what is saved of one spout or bolt.
type Component struct {
	Positions map[string]topology.Position `json:"positions,omitempty"`
	// Base and Forgotten are set only in the written form of a component with many positions: see pack.
	Base      []*Ref   `json:"base,omitempty"`
	Forgotten []string `json:"forgotten,omitempty"`
	// Batches are not known to be delivered. They are in the order of sending, with the open ones last.
	Batches []Batch          `json:"batches,omitempty"`
	States  map[string]State `json:"states,omitempty"`
	Held    []Held           `json:"held,omitempty"`
	EventTime
}

// EventTime is where a component stands in event time. Times are Unix nanoseconds.
type EventTime struct {
	Watermark int64 `json:"watermark,omitempty"`
	// Shift is set if the component changes the times of its tuples. It is the least that it has added to one.
	Shift *int64 `json:"shift,omitempty"`
	// Reaches are saved by a component that makes or changes times.
	Reaches []Reach `json:"reaches,omitempty"`
}

// A Reach is how far a partition's times have come. Leaps are later times that are not believed yet.
type Reach struct {
	Spout     string  `json:"spout"`
	Partition string  `json:"partition"`
	Time      int64   `json:"time"`
	Leaps     []int64 `json:"leaps,omitempty"`
}

// IsEmpty reports whether dropping the component would lose nothing.
func (c *Component) IsEmpty() bool {
	return len(c.Positions)+len(c.Batches)+len(c.States)+len(c.Held) == 0
}

// Batch is an outbox's batch. Each record is a frame.
type Batch struct {
	Token   string `json:"token"`
	Rows    int    `json:"rows"`
	Open    bool   `json:"open,omitempty"`
	Records []*Ref `json:"records"`
	// WaitsFor is set if all the rows are for one destination of their sink, which has stalled.
	WaitsFor string `json:"waits_for,omitempty"`
}

// State is a bolt's keyed state. Each record is a run of key groups: see AppendGroup.
type State struct {
	Layout    string    `json:"layout"`
	Placement Placement `json:"placement"`
	// Since has, for each key group, the checkpoint that last saved all of it. Earlier records do not count.
	Since   []uint64 `json:"since"`
	Records []*Ref   `json:"records"`
}

// Placement is how a state is divided among workers.
type Placement string

// The placements.
const (
	ByKey     Placement = "by key"
	InFirst   Placement = "in the first worker"
	PerWorker Placement = "per worker"
)

// Held is a frame of tuples that a task was holding.
type Held struct {
	Input  string `json:"input"` // component.stream
	Task   int    `json:"task"`
	Rows   int    `json:"rows"`
	Done   []byte `json:"done,omitempty"` // one bit for each row that has since been acked or failed
	Record *Ref   `json:"record"`
}

// A Ref locates a record.
type Ref struct {
	Checkpoint uint64 `json:"checkpoint"`
	Blob       int    `json:"blob"`
	Offset     int64  `json:"offset"`
	Size       int    `json:"size"`
	// Compressed, if it is set, is how many bytes the record takes in the blob, as a block of S2.
	Compressed int `json:"compressed,omitempty"`
	// CRC is of the bytes in the blob.
	CRC uint32 `json:"crc"`
}

func (r *Ref) storedSize() int { return cmp.Or(r.Compressed, r.Size) }

func (r *Ref) blobName() string { return fmt.Sprintf("%s-%d", idName(r.Checkpoint), r.Blob) }

// HasBatches reports whether any batch is still to be delivered.
func (m *Manifest) HasBatches() bool {
	for _, component := range m.Components {
		if len(component.Batches) > 0 {
			return true
		}
	}
	return false
}

// blobs returns the names of the blobs that the manifest refers to.
func (m *Manifest) blobs() map[string]bool {
	names := map[string]bool{}
	add := func(refs ...*Ref) {
		for i, ref := range refs {
			if i == 0 || ref.Checkpoint != refs[i-1].Checkpoint || ref.Blob != refs[i-1].Blob {
				names[ref.blobName()] = true
			}
		}
	}
	for _, component := range m.Components {
		add(component.Base...)
		for _, batch := range component.Batches {
			add(batch.Records...)
		}
		for _, state := range component.States {
			add(state.Records...)
		}
		for _, held := range component.Held {
			add(held.Record)
		}
	}
	return names
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// encode returns the line "<crc> <json>" twice, since losing the manifest would lose everything.
func (m *Manifest) encode() ([][]byte, error) {
	text, err := json.Marshal(m)
	line := fmt.Appendf(nil, "%08x %s\n", crc32.Checksum(text, castagnoli), text)
	return [][]byte{line, line}, err
}

func decodeManifest(data []byte) (manifest *Manifest, damaged bool, err error) {
	for _, line := range [][]byte{data[:len(data)/2], data[len(data)/2:], data[:bytes.IndexByte(data, '\n')+1]} {
		sum, text, _ := bytes.Cut(bytes.TrimSuffix(line, []byte("\n")), []byte(" "))
		if string(sum) != fmt.Sprintf("%08x", crc32.Checksum(text, castagnoli)) {
			continue
		}
		var header struct{ Version int }
		if err := json.Unmarshal(text, &header); err != nil || header.Version < 1 || header.Version > Version {
			return nil, false, fmt.Errorf("it has format version %d, and this release reads up to version %d; run a newer release", header.Version, Version)
		}
		manifest = new(Manifest)
		if err := json.Unmarshal(text, manifest); err != nil {
			return nil, false, err
		}
		return manifest, !bytes.Equal(data[:len(data)/2], data[len(data)/2:]), manifest.migrate()
	}
	return nil, true, errors.New("both of its copies are damaged; restore it, or delete it to start again from the sources' own offsets")
}
