// Package redis has the spouts that read from Redis: [PubSub], [Streams] and [List]. See docs/redis.md.
//
// This package holds their options. Pub/Sub keeps nothing, so internal/pubsub copies its messages to a spool on
// disk. Streams and lists keep their messages until they are delivered, and internal/pull reads both.
package redis
