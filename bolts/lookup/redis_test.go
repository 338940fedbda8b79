package lookup_test

import (
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/downspout-go/downspout/bolts/internal/bolttest"
	"github.com/downspout-go/downspout/bolts/lookup"
	"github.com/downspout-go/downspout/internal/dev/devserver"
	"github.com/downspout-go/downspout/internal/dev/servertest"
	"github.com/downspout-go/downspout/option"
)

func do(t *testing.T, server *devserver.Server, args ...any) {
	t.Helper()
	client := redis.NewClient(&redis.Options{Addr: server.Addr})
	defer client.Close()
	if err := client.Do(t.Context(), args...).Err(); err != nil {
		t.Fatal(err)
	}
}

func fromRedis(server *devserver.Server, key, read string) *lookup.Bolt {
	return users(lookup.Bolt{Redis: &lookup.Redis{URL: option.Secret(server.Addr), Key: key, Read: read}})
}

func TestRedis(t *testing.T) {
	server := servertest.Redis(t)
	do(t, server, "HSET", "hash:u1", "plan", "prö, yearly", "seats", 5)
	do(t, server, "HSET", "hash:u2", "plan", "free")
	do(t, server, "MSET", "json:u1", `{"plan":"pr\u00f6, yearly","seats":5}`, "json:u2", `{"plan":"free","seats":null}`)
	for _, read := range []string{"hash", "json"} {
		run := pipeline(fromRedis(server, read+":", read)).Gives(t, enriched)
		if asked, unmatched := run.Meter(bolttest.Name, "cache_misses_total"), run.Meter(bolttest.Name, "unmatched_total"); asked != 3 || unmatched != 2 {
			t.Errorf("%s: asked for %d keys, and %d rows are unmatched", read, asked, unmatched)
		}
	}

	do(t, server, "SET", "name:a:7", "Ann")
	bolt := fromRedis(server, "name:", "string")
	bolt.By, bolt.Fields = []string{"tenant", "id"}, []lookup.Field{{Name: "name"}}
	bolttest.JSON(bolt, "name", `{"tenant":"a","id":7}`).Gives(t, []string{`{"name":"Ann"}`})

	do(t, server, "SET", "hash:u3", "text")
	do(t, server, "HSET", "hash:u2", "seats", "many")
	pipeline(fromRedis(server, "hash:", "hash")).Gives(t, []string{enriched[0], enriched[3], enriched[4]},
		`the key "hash:u3" does not hold`, `field "seats": "many" is not a whole number`)

	do(t, server, "ACL", "SETUSER", "reader", "on", ">pw", "+@all", "~other:*")
	bolt = fromRedis(server, "hash:", "hash")
	bolt.Redis.URL = "reader:pw@" + bolt.Redis.URL
	bolttest.Says(t, failure(t, bolt), "redis.key: Redis denies")
	bolt.Redis.Password = "wrong"
	bolttest.Says(t, failure(t, bolt), "redis.password: Redis refused")
}

func TestRedisIsCachedAndWaitedFor(t *testing.T) {
	server := servertest.Redis(t)
	do(t, server, "HSET", "u1", "plan", "old")
	lasting, brief := fromRedis(server, "", "hash"), fromRedis(server, "", "hash")
	lasting.Refresh, brief.Refresh = time.Hour, time.Nanosecond
	l, b := start(t, lasting), start(t, brief)
	l.expectPlan("u1", "old")
	b.expectPlan("u1", "old")
	do(t, server, "HSET", "u1", "plan", "new")
	b.expectPlan("u1", "new")

	server.Kill()
	l.expectPlan("u1", "old")
	l.feeder.Feed(`{"user_id":"u2"}`)
	l.awaitLog("retrying")
	if err := server.Start(t.Context()); err != nil {
		t.Fatal(err)
	}
	l.await("the row that waited", func() bool { return l.sink.Len() == 3 })
	if err := l.Stop(); err != nil || len(l.DeadLetters()) > 0 {
		t.Error(err, l.DeadLetters())
	}
}
