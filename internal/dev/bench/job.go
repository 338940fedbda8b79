package bench

import (
	"context"
	"encoding/json"
	"iter"
	"sync"

	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/downspout-go/downspout/internal/dev/rig"
	"github.com/downspout-go/downspout/internal/dev/workload"
)

// A Job is the messages of a case, and the table that they must give. Its cost is per message.
type Job struct {
	// Table creates the table logs.
	Table    string
	Messages iter.Seq[[]byte]
	Verify   func(ctx context.Context, db clickhouse.Conn) error
}

// storing returns the job whose table must hold these columns of the rows.
func storing(messages iter.Seq[[]byte], columns []workload.Column, rows iter.Seq[workload.Event]) Job {
	sums := sync.OnceValue(func() workload.Sums { return workload.SumsOf(columns, rows) })
	return Job{workload.TableOf(columns), messages, func(ctx context.Context, db clickhouse.Conn) error { return sums().Verify(ctx, db) }}
}

// plainJob stores each line of the workload, and any columns that a bolt adds.
func (b *bench) plainJob(shape workload.Shape, added ...workload.Column) Job {
	return storing(b.load.Lines(shape, 0, b.Rows), append(added, shape.Columns...), b.load.Events(0, b.Rows))
}

// parseSettings returns what the parse bolt needs for a shape, besides its format.
func parseSettings(shape workload.Shape) (settings []string) {
	var fields []rig.Options
	for _, path := range shape.Paths {
		fields = append(fields, rig.Options{"name": path.Name, "from": path.From})
	}
	for key, list := range (rig.Options{"header": shape.Header, "envelope": shape.Envelope, "fields": fields}) {
		if text, _ := json.Marshal(list); string(text) != "null" { // Lists of text always marshal.
			settings = append(settings, "bolts.parse."+key+"="+string(text))
		}
	}
	return settings
}
