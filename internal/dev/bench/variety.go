package bench

import (
	"bytes"
	"context"
	"iter"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/downspout-go/downspout/internal/dev/workload"
)

// shapeCases are kafka-text in other formats, each into a table of the columns that it has.
func shapeCases() (cases []Case) {
	for _, shape := range slices.Concat(workload.Formats, workload.Encodings, workload.Awkward) {
		cases = append(cases, Case{Name: "format-" + shape.Name, Source: kafka(4), Shape: shape})
	}
	return append(cases,
		Case{Name: "format-gzip-100", Source: compressed(kafka(4), 100, workload.AppendGzip), Shape: workload.Combined},
		Case{Name: "format-zstd-100", Source: compressed(kafka(4), 100, workload.AppendZstd), Shape: workload.Combined},
	)
}

// compressed gives source so many lines in each message, as shippers do. The case's bytes are those of the lines.
func compressed(source Opener, each int, compress func(dst, text []byte) []byte) Opener {
	return func(ctx context.Context, site *site, lines iter.Seq[[]byte]) (*feed, error) {
		return source(ctx, site, func(yield func([]byte) bool) {
			for chunk := range slices.Chunk(collect(lines), each) {
				if !yield(compress(nil, bytes.Join(chunk, []byte("\n")))) {
					return
				}
			}
		})
	}
}

// variety is kafka-text with one thing changed at a time.
func variety() []Case {
	text := func(name string, source Opener, maxRows int, settings ...string) Case {
		return Case{Name: name, Source: source, Shape: workload.Text, MaxRows: maxRows, Settings: settings}
	}
	codec := func(name string, codec kgo.CompressionCodec) Case {
		return text("codec-"+name, kafka(4, kgo.ProducerBatchCompression(codec)), 0)
	}
	size := func(rows, maxRows int, settings ...string) Case {
		return text("size-"+strconv.Itoa(rows), kafka(4), maxRows, append(settings, "sinks.warehouse.batch.size="+strconv.Itoa(rows))...)
	}
	return []Case{
		{Name: "http", Source: kafka(4), Shape: workload.Text, HTTP: true},
		{Name: "volume-kafka", Source: kafka(4), Shape: workload.Text, Scale: 10},
		{Name: "volume-pubsub", Source: pubSub, Shape: workload.Text, Scale: 4},
		text("volume-small", kafka(4), 30_000),
		text("partitions-64", kafka(64), 0),
		// No two lines fit in a batch of this size, bar the shortest.
		text("tiny-kafka-batches", kafka(4, kgo.ProducerBatchMaxBytes(560), kgo.ProducerLinger(0)), 200_000),
		codec("none", kgo.NoCompression()), codec("gzip", kgo.GzipCompression()),
		codec("snappy", kgo.SnappyCompression()), codec("zstd", kgo.ZstdCompression()),
		// Merges are stopped, so the table takes a few thousand inserts at most.
		size(100, 90_000), size(1000, 900_000), size(10_000, 0), size(1_000_000, 0, "memory=1GiB"),
	}
}
