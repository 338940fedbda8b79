// Program is the benchmark's pipeline, written with the Go API.
package main

import (
	"context"
	"flag"
	"log"
	"runtime"

	"github.com/downspout-go/downspout/bolts/parse"
	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/internal/dev/workload"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/sinks/clickhouse"
	"github.com/downspout-go/downspout/spouts/kafka"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

func main() {
	name, url := flag.String("name", "", "the topology's name"), flag.String("clickhouse", "", "the server's url")
	broker, topic := flag.String("broker", "", "host:port"), flag.String("topic", "", "the topic to drain")
	perTuple := flag.Bool("per-tuple", false, "copy every field through a bolt that takes one tuple at a time")
	structs := flag.Bool("structs", false, "copy every field through a bolt that takes structs")
	flag.Parse()

	t, last := topology.New(*name), "parse"
	t.Spout("source", &kafka.Spout{Brokers: []string{*broker}, Topics: []string{*topic}})
	t.Bolt("parse", &parse.Bolt{Format: []string{workload.Text.Format}}).From("source")
	if *perTuple {
		t.Bolt("copy", copier()).From("parse").Parallelism(runtime.GOMAXPROCS(0))
		last = "copy"
	} else if *structs {
		t.Bolt("copy", structCopier()).From("parse").Parallelism(runtime.GOMAXPROCS(0))
		last = "copy"
	}
	t.Bolt("warehouse", &clickhouse.Sink{URL: option.Secret(*url), Table: "logs"}).From(last)
	if err := engine.Run(context.Background(), t, engine.Options{State: "state", Drain: true}); err != nil {
		log.Fatal(err)
	}
}

func copier() topology.Bolt {
	fields := topology.FieldsOf("id:uint", "time:time", "remote_addr:ip", "user_id", "method", "uri", "protocol",
		"status:uint", "bytes:uint", "referer", "user_agent", "request_time:float")
	bolt := topology.Each(func(t tuple.Tuple, out *topology.Emitter) error {
		out.Emit(t.Uint("id"), t.Time("time"), t.Addr("remote_addr"), t.String("user_id"), t.String("method"), t.String("uri"), t.String("protocol"),
			t.Uint("status"), t.Uint("bytes"), t.String("referer"), t.String("user_agent"), t.Float("request_time"))
		return nil
	}, fields...)
	for _, field := range fields {
		bolt.Uses = append(bolt.Uses, field.Name)
	}
	return bolt
}
