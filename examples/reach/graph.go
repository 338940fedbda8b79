package main

import (
	"context"
	"strings"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"
)

// The sample data is that of Apache Storm's storm-starter.
var sets = map[string]string{
	"tweeters:foo.com/blog/1":                 "sally bob tim george nathan",
	"tweeters:engineering.twitter.com/blog/5": "adam david sally nathan",
	"tweeters:tech.backtype.com/blog/123":     "tim mike john",

	"followers:sally":  "bob tim alice adam jim chris jai",
	"followers:bob":    "sally nathan jim mary david vivian",
	"followers:tim":    "alex",
	"followers:nathan": "sally bob adam harry chris vivian emily jordan",
	"followers:adam":   "david carissa",
	"followers:mike":   "john bob",
	"followers:john":   "alice nathan jim mike bob",
}

// A graph returns the members of a set.
type graph func(ctx context.Context, set string) ([]string, error)

// openGraph returns a graph that lasts as long as ctx.
func openGraph(ctx context.Context, where string) (graph, error) {
	switch where {
	case "memory":
		return func(_ context.Context, set string) ([]string, error) { return strings.Fields(sets[set]), nil }, nil
	case "miniredis":
		server, err := miniredis.Run()
		if err != nil {
			return nil, err
		}
		context.AfterFunc(ctx, server.Close)
		where = "redis://" + server.Addr()
	}
	options, err := redis.ParseURL(where)
	if err != nil {
		return nil, err
	}
	client := redis.NewClient(options)
	context.AfterFunc(ctx, func() { _ = client.Close() })
	const prefix = "reach-example:"
	for set, members := range sets {
		if err := client.SAdd(ctx, prefix+set, strings.Fields(members)).Err(); err != nil {
			return nil, err
		}
	}
	return func(ctx context.Context, set string) ([]string, error) {
		return client.SMembers(ctx, prefix+set).Result()
	}, nil
}
