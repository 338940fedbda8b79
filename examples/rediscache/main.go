// Rediscache reads access logs from Pub/Sub, and keeps each client's latest request in Redis for an hour.
//
//	go run ./examples/rediscache                                  # with a Redis inside this process
//	go run ./examples/rediscache -redis redis://localhost:6379    # with yours, under cache-example:*
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/downspout-go/downspout/batching"
	"github.com/downspout-go/downspout/bolts/parse"
	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/option"
	redissink "github.com/downspout-go/downspout/sinks/redis"
	redisspout "github.com/downspout-go/downspout/spouts/redis"
	"github.com/downspout-go/downspout/topology"
)

const channel, prefix = "cache-example:logs", "cache-example:"

var lines = []string{
	`192.0.2.1 - - [10/Oct/2026:13:55:36 +0000] "GET /cart HTTP/1.1" 200 512 "-" "curl/8.5.0"`,
	`192.0.2.2 - - [10/Oct/2026:13:55:37 +0000] "GET /missing HTTP/1.1" 404 153 "-" "curl/8.5.0"`,
	`192.0.2.1 - - [10/Oct/2026:13:55:38 +0000] "POST /checkout HTTP/1.1" 303 0 "-" "curl/8.5.0"`,
}

func main() {
	url := flag.String("redis", "", "a Redis URL")
	flag.Parse()
	if err := run(*url); err != nil {
		log.Fatal(err)
	}
}

func run(url string) error {
	if url == "" {
		server, err := miniredis.Run()
		if err != nil {
			return err
		}
		defer server.Close()
		url = "redis://" + server.Addr()
	}
	options, err := redis.ParseURL(url)
	if err != nil {
		return err
	}
	client := redis.NewClient(options)
	defer client.Close()

	t := topology.New("cache")
	t.Spout("logs", &redisspout.PubSub{URL: option.Secret(url), Channels: []string{channel}})
	// One parser keeps the lines in order, so that the latest wins.
	t.Bolt("parse", &parse.Bolt{Format: []string{"combined"}}).From("logs").Parallelism(1)
	t.Bolt("cache", &redissink.Sink{
		URL: option.Secret(url), Write: "hash", Key: prefix, By: []string{"remote_addr"}, Fields: []string{"path", "status"},
		TTL: time.Hour, Batch: batching.Limits{Interval: 50 * time.Millisecond},
	}).From("parse")

	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	shown := make(chan error, 1)
	go func() {
		shown <- publishAndShow(ctx, client)
		stop()
	}()
	if err := engine.Run(ctx, t, engine.Options{}); err != nil {
		return err
	}
	return <-shown
}

// publishAndShow plays the web server, and then an application that reads the cache.
func publishAndShow(ctx context.Context, client *redis.Client) error {
	for _, line := range lines {
		// Redis keeps nothing for a subscriber that is not there yet.
		for heard := int64(0); heard == 0; time.Sleep(10 * time.Millisecond) {
			var err error
			if heard, err = client.Publish(ctx, channel, line).Result(); err != nil {
				return err
			}
		}
	}
	for ctx.Err() == nil && client.HGet(ctx, prefix+"192.0.2.1", "path").Val() != "/checkout" {
		time.Sleep(10 * time.Millisecond)
	}
	for _, addr := range []string{"192.0.2.1", "192.0.2.2"} {
		latest, err := client.HGetAll(ctx, prefix+addr).Result()
		if err != nil {
			return err
		}
		fmt.Println(addr, latest["path"], latest["status"])
	}
	return nil
}
