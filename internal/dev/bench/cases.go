package bench

import (
	"context"
	"slices"

	"github.com/downspout-go/downspout/internal/dev/workload"
)

// A Case is one line of the benchmark.
type Case struct {
	Name   string
	Source Opener
	Shape  workload.Shape
	// Settings change Downspout's defaults, each written key=value.
	Settings []string
	// Data, if set, makes a file that the settings can name as "data".
	Data func() ([]byte, error)
	// Peer, if set, runs in turn with Downspout.
	Peer *Peer
	// Optional cases run only when they are asked for.
	Optional bool
	// MaxRows, if set, shortens a case that is slow by design. Scale, if set, multiplies the rows.
	MaxRows, Scale int
	// HTTP inserts over HTTP instead of the native protocol.
	HTTP bool
	// Bill measures the whole bill, on a table that Downspout makes, instead of the job's own.
	Bill bool
	// Job, if set, replaces that of storing the workload in the shape.
	Job func(*bench) (Job, error)
	// Program, if set, is the flags with which ./program runs in downspout's place.
	Program []string
	// Alone, if set, is all of a case that sets up its own runs. It returns a line for the report.
	Alone func(ctx context.Context, options Options) (string, error)
}

// Cases are all there are. To measure something else, add a line.
var Cases = slices.Concat([]Case{
	{Name: "kafka-text", Source: kafka(4), Shape: workload.Text, Peer: kafkaEngine(peerText)},
	{Name: "kafka-json", Source: kafka(4), Shape: workload.JSON, Peer: kafkaEngine(peerJSON)},
	{Name: "pubsub-text", Source: pubSub, Shape: workload.Text},
	{Name: "pubsub-json", Source: pubSub, Shape: workload.JSON},
	{Name: "stream-text", Source: stream, Shape: workload.Text},
	{Name: "list-text", Source: list, Shape: workload.Text},
	{Name: "syslog-tcp-text", Source: syslog("tcp", 0), Shape: workload.Text},
	{Name: "syslog-udp-text", Source: syslog("udp", 0), Shape: workload.Text},
	{Name: "syslog-tcp-paced", Source: syslog("tcp", 35_000), Shape: workload.Text, MaxRows: 500_000},
	{Name: "syslog-udp-paced", Source: syslog("udp", 35_000), Shape: workload.Text, MaxRows: 500_000},
	{Name: "file-text", Source: file, Shape: workload.Text},
	{Name: "file-json", Source: file, Shape: workload.JSON},
	liveCase, watchedCase, workersCase,
	quantileCase(), joinCase("once"), joinCase("all"),
	windowKeysCase, joinKeysCase, dedupeKeysCase,
}, billCases(), peerCases, steadyCases(), boltCases, shapeCases(), sampleCases(), variety(), goCases)
