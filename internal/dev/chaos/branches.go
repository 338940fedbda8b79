package chaos

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/downspout-go/downspout/internal/dev/devserver"
	"github.com/downspout-go/downspout/internal/dev/rig"
)

// Beside the main pipeline run two more branches, which show that trouble in one place stays there:
//
//	parse → unique (keyed state) → the table copies, as a user who has only the grant for it
//	a second reader of the topic → parse → a lookup in a Redis of its own → the table looked_up

const idTable = "CREATE TABLE %s (id UInt64) ENGINE = MergeTree ORDER BY id SETTINGS non_replicated_deduplication_window = 1000"

var branchTables = []string{fmt.Sprintf(idTable, "copies"), fmt.Sprintf(idTable, "looked_up")}

func usersFile(grant string) string {
	return `<clickhouse><profiles><default/></profiles><users><default><password/></default>
<copier><password/><grants><query>GRANT ` + grant + ` ON default.copies</query></grants></copier></users></clickhouse>`
}

var withCopier = devserver.ClickHouseOptions{Files: map[string]string{
	"config.xml": "<clickhouse><users_config>users.xml</users_config></clickhouse>",
	"users.xml":  usersFile("INSERT"),
}}

func (s *stage) openLookupRedis(ctx context.Context) (err error) {
	if s.lookupRedis, err = devserver.StartRedis(ctx); err == nil {
		s.onClose(s.lookupRedis.Close)
	}
	return err
}

func (s *stage) addBranches(config rig.Options) {
	spouts, bolts, sinks := config["spouts"].(rig.Options), config["bolts"].(rig.Options), config["sinks"].(rig.Options)
	sink := func(input, user, table string) rig.Options {
		return rig.Options{
			"type": "clickhouse", "input": input, "url": "clickhouse://" + user + "@" + s.db.Addr + "/default", "table": table,
			"timeout": "3s", "batch": rig.Options{"interval": "500ms"},
		}
	}
	bolts["unique"] = rig.Options{"type": "dedupe", "input": "parse", "by": []string{"id"}, "within": "1h", "clock": "arrival"}
	sinks["copies"] = sink("unique", "copier", "copies")

	side := s.kafkaFlow.topic.Spout()
	side["group"] = "side"
	side["session_timeout"] = "6s"
	spouts["side"] = side
	bolts["parse_side"] = rig.Options{"type": "parse", "input": "side", "format": bolts["parse"].(rig.Options)["format"]}
	bolts["lookup"] = rig.Options{
		"type": "lookup", "input": "parse_side", "by": []string{"id"}, "fields": []string{"plan"},
		"redis": rig.Options{"url": "redis://" + s.lookupRedis.Addr, "key": "user:"},
	}
	bolts["known"] = rig.Options{"type": "filter", "input": "lookup", "when": "plan == nil"} // It makes the lookup needed.
	sinks["looked_up"] = sink("known", "default", "looked_up")
}

// checkBranches returns what is wrong with the branches' tables, which must agree with the main one.
func (s *stage) checkBranches(ctx context.Context) (faults []string, err error) {
	for table, which := range map[string]string{"copies": "1", "looked_up": fmt.Sprint("id % 2 = ", viaKafka)} {
		wrong, err := s.db.Number(ctx, fmt.Sprintf(`SELECT count() FROM (SELECT id FROM
(SELECT DISTINCT id, 1 AS share FROM logs WHERE %s UNION ALL SELECT id, -1 FROM %s) GROUP BY id HAVING sum(share) != 0)`, which, table))
		if err != nil {
			return nil, err
		}
		if wrong > 0 {
			faults = append(faults, fmt.Sprintf("%d ids are lost or doubled in %s", wrong, table))
		}
	}
	return faults, nil
}

// logs runs the steps, and then waits until the log has gained text.
func logs(text string, first ...step) step {
	return func(ctx context.Context, s *stage) error {
		from := len(s.service.Log())
		if err := steps(first...)(ctx, s); err != nil {
			return err
		}
		return awaitLogged(ctx, s.run, s.service, from, text)
	}
}

// awaitLogged waits for a service's log to gain text after its first from bytes.
func awaitLogged(ctx context.Context, run *rig.Process, service *rig.Service, from int, text string) error {
	return run.Await(ctx, pollInterval, func() error {
		if !strings.Contains(service.Log()[from:], text) {
			return fmt.Errorf("the log does not say %q", text)
		}
		return nil
	})
}

func exec(statement string) step {
	return func(ctx context.Context, s *stage) error { return s.db.Exec(ctx, statement) }
}

var (
	hideCopies    = exec("RENAME TABLE copies TO hidden")
	restoreCopies = exec("RENAME TABLE hidden TO copies")
)

func killLookupRedis(_ context.Context, s *stage) error {
	s.lookupRedis.Kill()
	return nil
}

func startLookupRedis(ctx context.Context, s *stage) error { return s.lookupRedis.Start(ctx) }

// grantCopier restarts ClickHouse, which reads its users only then, with another grant for the copier.
func grantCopier(grant string) step {
	return whileClickHouseIsDown(func(_ context.Context, s *stage) error {
		return os.WriteFile(filepath.Join(s.db.Dir, "users.xml"), []byte(usersFile(grant)), 0o600)
	})
}

// limitState saves the config with another state_memory, which the service then reloads.
func limitState(limit string) step {
	return func(_ context.Context, s *stage) error {
		return s.service.Edit(func(config rig.Options) { config["state_memory"] = limit })
	}
}

// staysSubscribed fails unless Redis goes on giving its messages to the process, which must then all arrive.
func staysSubscribed(ctx context.Context, s *stage) error {
	if err := pause(ctx, s); err != nil {
		return err
	}
	before := s.pubSubFlow.published()
	return s.run.Await(ctx, pollInterval, func() error { return s.pubSubFlow.subscribed(before) })
}

// restartPatient starts a process whose grace period is longer than a stop is waited for.
func restartPatient(_ context.Context, s *stage) error { return s.start("--set", "grace=1h") }

var branchFaults = []Fault{
	{"one-table-missing", 2, steps(catchUp, logs("component=copies", hideCopies), catchUp, restoreCopies)},
	{"one-table-missing-and-kill", 2, steps(catchUp, hideCopies, catchUp, kill, restoreCopies, restart)},
	{"restart-without-table", 2, steps(terminate, hideCopies, logs("retrying until it works", restart), staysSubscribed, restoreCopies)},
	{"restart-without-grant", 1, steps(
		terminate, grantCopier("SELECT"), logs("retrying until it works", restart), staysSubscribed, grantCopier("INSERT"))},
	{"lookup-down", 2, steps(catchUp, logs("processing failed", killLookupRedis), catchUp, startLookupRedis)},
	{"lookup-down-and-kill", 2, steps(catchUp, logs("processing failed", killLookupRedis), catchUp, kill, startLookupRedis, restart)},
	{"state-memory-reached", 1, steps(catchUp, logs("passes state_memory", limitState("1KiB")), staysSubscribed, limitState("2GiB"), catchUp)},
	{"clickhouse-down-and-patient-sigterm", 1, steps(terminate, restartPatient, catchUp, whileClickHouseIsDown(pause, terminate, restart))},
}
