package service

import (
	"github.com/downspout-go/downspout/bolts/parse"
	"github.com/downspout-go/downspout/sinks/clickhouse"
	"github.com/downspout-go/downspout/sinks/jsonl"
	"github.com/downspout-go/downspout/spouts/file"
	"github.com/downspout-go/downspout/spouts/kafka"
	"github.com/downspout-go/downspout/spouts/redis"
	"github.com/downspout-go/downspout/topology"
)

func builtinSpouts() map[string]func() topology.Spout {
	return map[string]func() topology.Spout{
		"file":         func() topology.Spout { return new(file.Spout) },
		"kafka":        func() topology.Spout { return new(kafka.Spout) },
		"redis_pubsub": func() topology.Spout { return new(redis.PubSub) },
	}
}

func builtinBolts() map[string]func() topology.Bolt {
	return map[string]func() topology.Bolt{
		"parse": func() topology.Bolt { return new(parse.Bolt) },
	}
}

func builtinSinks() map[string]func() topology.Bolt {
	return map[string]func() topology.Bolt{
		"clickhouse": func() topology.Bolt { return new(clickhouse.Sink) },
		"jsonl":      func() topology.Bolt { return new(jsonl.Sink) },
	}
}
