package clickhouse

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strconv"

	"github.com/downspout-go/downspout/topology"
)

// notes are the small files in which a task tells its next run about the inserts that it left unconfirmed.
// Faults are ignored, so that a full disk does not keep batches from leaving. Without a note, the next run
// knows less, and makes no use of what it does not know.
type notes struct {
	task  *topology.Task
	shard string // its id, if the sink has shards
}

func (n *notes) path(kind, task string) string {
	return filepath.Join(n.task.Dir, kind+"-"+task+"-"+n.shard+".json")
}

// own returns the path of a note that each task has for itself.
func (n *notes) own(kind string) string { return n.path(kind, strconv.Itoa(n.task.Index)) }

func (n *notes) save(path string, value any) {
	text, _ := json.Marshal(value)
	draft := n.own("draft")
	_ = os.MkdirAll(n.task.Dir, 0o700)
	if os.WriteFile(draft, text, 0o600) == nil {
		_ = os.Rename(draft, path)
	}
}

func loadNote(path string, value any) (found bool) {
	text, _ := os.ReadFile(path)
	return json.Unmarshal(text, value) == nil
}
