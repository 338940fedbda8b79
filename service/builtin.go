package service

import (
	"github.com/downspout-go/downspout/bolts/dedupe"
	"github.com/downspout-go/downspout/bolts/filter"
	"github.com/downspout-go/downspout/bolts/geoip"
	"github.com/downspout-go/downspout/bolts/join"
	"github.com/downspout-go/downspout/bolts/lookup"
	"github.com/downspout-go/downspout/bolts/parse"
	"github.com/downspout-go/downspout/bolts/route"
	"github.com/downspout-go/downspout/bolts/sample"
	"github.com/downspout-go/downspout/bolts/shell"
	"github.com/downspout-go/downspout/bolts/split"
	"github.com/downspout-go/downspout/bolts/transform"
	"github.com/downspout-go/downspout/bolts/useragent"
	"github.com/downspout-go/downspout/bolts/window"
	"github.com/downspout-go/downspout/drpc"
	"github.com/downspout-go/downspout/internal/checkpoint"
	"github.com/downspout-go/downspout/internal/checkpoint/s3"
	"github.com/downspout-go/downspout/sinks/clickhouse"
	"github.com/downspout-go/downspout/sinks/http"
	"github.com/downspout-go/downspout/sinks/jsonl"
	kafkasink "github.com/downspout-go/downspout/sinks/kafka"
	redissink "github.com/downspout-go/downspout/sinks/redis"
	"github.com/downspout-go/downspout/spouts/file"
	"github.com/downspout-go/downspout/spouts/kafka"
	"github.com/downspout-go/downspout/spouts/redis"
	shellspout "github.com/downspout-go/downspout/spouts/shell"
	"github.com/downspout-go/downspout/spouts/syslog"
	"github.com/downspout-go/downspout/topology"
)

func init() { checkpoint.Register("s3", s3.Open) }

func builtinSpouts() map[string]func() topology.Spout {
	return map[string]func() topology.Spout{
		"drpc":         func() topology.Spout { return new(drpc.Spout) },
		"shell":        func() topology.Spout { return new(shellspout.Spout) },
		"file":         func() topology.Spout { return new(file.Spout) },
		"kafka":        func() topology.Spout { return new(kafka.Spout) },
		"syslog":       func() topology.Spout { return new(syslog.Spout) },
		"redis_list":   func() topology.Spout { return new(redis.List) },
		"redis_stream": func() topology.Spout { return new(redis.Streams) },
		"redis_pubsub": func() topology.Spout { return new(redis.PubSub) },
	}
}

func builtinBolts() map[string]func() topology.Bolt {
	return map[string]func() topology.Bolt{
		"parse":     func() topology.Bolt { return new(parse.Bolt) },
		"dedupe":    func() topology.Bolt { return new(dedupe.Bolt) },
		"join":      func() topology.Bolt { return new(join.Bolt) },
		"window":    func() topology.Bolt { return new(window.Bolt) },
		"filter":    func() topology.Bolt { return new(filter.Bolt) },
		"geoip":     func() topology.Bolt { return new(geoip.Bolt) },
		"lookup":    func() topology.Bolt { return new(lookup.Bolt) },
		"route":     func() topology.Bolt { return new(route.Bolt) },
		"sample":    func() topology.Bolt { return new(sample.Bolt) },
		"shell":     func() topology.Bolt { return new(shell.Bolt) },
		"split":     func() topology.Bolt { return new(split.Bolt) },
		"transform": func() topology.Bolt { return new(transform.Bolt) },
		"useragent": func() topology.Bolt { return new(useragent.Bolt) },
	}
}

func builtinSinks() map[string]func() topology.Bolt {
	return map[string]func() topology.Bolt{
		"clickhouse":  func() topology.Bolt { return new(clickhouse.Sink) },
		"drpc_return": func() topology.Bolt { return new(drpc.Return) },
		"redis":       func() topology.Bolt { return new(redissink.Sink) },
		"http":        func() topology.Bolt { return new(http.Sink) },
		"jsonl":       func() topology.Bolt { return new(jsonl.Sink) },
		"kafka":       func() topology.Bolt { return new(kafkasink.Sink) },
	}
}
