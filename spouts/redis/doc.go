// Package redis has the spouts that read from Redis: [PubSub], [Streams] and [List]. See docs/redis.md.
//
// # How it is put together
//
// Pub/Sub keeps nothing, so its messages go through a spool on disk (the files pubsub_*):
//
//	socket → gatherer → pushes → subscriber → spool → spoolReader → frames
//
// The intake owns the subscribers and the spool, and outlives a reload. With shared state, a beacon publishes
// numbered markers among the messages, so that a follower can find a place of another copy's in its own spool.
//
// Streams and lists keep their messages until they are delivered, and share the files pull_*:
//
//	link → streamSource or listSource → pages → puller → frames
//
// One feed for each key runs its source, over one link after another.
package redis
