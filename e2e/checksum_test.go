package e2e

import (
	"strings"
	"testing"

	"github.com/downspout-go/downspout/internal/dev/rig"
	"github.com/downspout-go/downspout/internal/dev/workload"
)

func TestChecksumsCatchAWrongTable(t *testing.T) {
	t.Parallel()
	const rows = 500
	db, load, log := newWarehouse(t, workload.Table), workload.New(5), rig.File{Path: t.TempDir() + "/access.log"}
	must(t, log.Publish(t.Context(), load.Lines(workload.JSON, 0, rows)))
	finish(t, start(t, newService(t, log, workload.JSON.Format, db), "--drain"))
	must(t, load.Sums(rows).Verify(t.Context(), db.Conn))

	db.Exec("CREATE TABLE sound ENGINE = Memory AS SELECT * FROM logs")
	for query, want := range map[string]string{
		"SELECT * FROM sound WHERE id != 7":                                         "499 rows",
		"SELECT * FROM sound UNION ALL SELECT * FROM sound WHERE id = 7":            "501 rows",
		"SELECT * REPLACE (if(id = 7, 8, id) AS id) FROM sound":                     "499 distinct",
		"SELECT * REPLACE (if(id = 7, '/', uri) AS uri) FROM sound":                 "column uri",
		"SELECT * REPLACE (if(id IN (7, 8), 15 - id, id)::UInt64 AS id) FROM sound": "column bytes",
	} {
		db.Exec("TRUNCATE TABLE logs", "INSERT INTO logs SETTINGS insert_deduplicate = 0 "+query)
		if err := load.Sums(rows).Verify(t.Context(), db.Conn); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", query, err, want)
		}
	}
}
