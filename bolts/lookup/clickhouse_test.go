package lookup_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/downspout-go/downspout/bolts/internal/bolttest"
	"github.com/downspout-go/downspout/bolts/lookup"
	"github.com/downspout-go/downspout/internal/dev/devserver"
	"github.com/downspout-go/downspout/internal/dev/servertest"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/tuple"
)

func query(url, sql string) *lookup.Bolt {
	return users(lookup.Bolt{ClickHouse: &lookup.ClickHouse{URL: option.Secret(url), Query: sql}})
}

func TestClickHouse(t *testing.T) {
	db := servertest.ClickHouse(t, devserver.ClickHouseOptions{HTTP: true, Files: map[string]string{
		"config.xml": "<clickhouse><users_config>users.xml</users_config></clickhouse>",
		"users.xml": `<clickhouse><profiles><default/><reading><readonly>1</readonly></reading></profiles><users>
			<default><password/></default><reader><password>right</password><profile>reading</profile>
			<grants><query>GRANT SELECT ON default.users</query></grants></reader></users></clickhouse>`,
	}})
	db.Exec("CREATE TABLE users (user_id String, plan LowCardinality(String), seats Nullable(UInt8)) ENGINE = MergeTree ORDER BY user_id",
		"CREATE TABLE staff AS users", "INSERT INTO users VALUES ('u1', 'prö, yearly', 5), ('u2', 'free', NULL)")
	for _, server := range []string{"clickhouse://%s" + db.Addr, "http://%s" + db.HTTPAddr} {
		url := func(user string) string { return fmt.Sprintf(server, user) + "/default" }
		pipeline(query(url("reader:right@"), "SELECT * FROM users;")).Gives(t, enriched)
		bolttest.Says(t, failure(t, query(url(""), "SELECT * FROM usres")), "clickhouse.query: ClickHouse refuses it")
		bolttest.Says(t, failure(t, query(url(""), "SELECT user_id, plan, 1 AS seat FROM users")), `did you mean "seat"?`)
		bolttest.Says(t, failure(t, query(url("reader:right@"), "SELECT * FROM staff")), "clickhouse.url: has a user")
	}

	t.Run("types", func(t *testing.T) {
		bolt := query(db.URL(), `SELECT 'u1' AS user_id, toDateTime('2026-03-10 09:00:00', 'Europe/Berlin') AS a, toIPv4('1.2.3.4') AS b,
			toDecimal32(1.25, 2) AS c, [1, 2] AS d, map('k', 'v') AS e, toFloat32(0.1) AS f, toUInt128(7) AS g, true AS h`)
		bolt.Fields = []lookup.Field{{Name: "a", Type: tuple.Time}, {Name: "b"}, {Name: "c", Type: tuple.Float},
			{Name: "d", Type: tuple.ListOf(tuple.Int)}, {Name: "e", Type: tuple.JSON}, {Name: "f"}, {Name: "g"}, {Name: "h", Type: tuple.Bool}}
		bolttest.JSON(bolt, "a b c d e f g h", requests[0]).Gives(t,
			[]string{`{"a":"2026-03-10T08:00:00Z","b":"1.2.3.4","c":1.25,"d":[1,2],"e":{"k":"v"},"f":"0.1","g":"7","h":true}`})
	})

	t.Run("without end", func(t *testing.T) {
		bolt := query(db.URL(), "SELECT number AS user_id, 'p' AS plan, 1 AS seats FROM system.numbers")
		bolt.MaxSize = option.MiB
		bolttest.Says(t, failure(t, bolt), "raise max_size")
	})

	t.Run("outage", func(t *testing.T) {
		bolt := query(db.URL(), "SELECT * FROM users")
		bolt.Refresh = 100 * time.Millisecond
		running := start(t, bolt)
		running.expectPlan("u2", "free")
		db.Kill()
		running.awaitLog("the old data stays in use")
		running.expectPlan("u2", "free")
		starting := start(t, query(db.URL(), "SELECT * FROM users"))
		starting.awaitLog("retrying")
		if err := db.Start(t.Context()); err != nil {
			t.Fatal(err)
		}
		starting.expectPlan("u2", "free")
		db.Exec("INSERT INTO users VALUES ('u3', 'new', 1)")
		running.await("the new user", func() bool { return running.plan("u3") == "new" })
	})
}
