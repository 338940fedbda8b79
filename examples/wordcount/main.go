// Wordcount is Storm's WordCountTopology: 5 sentence spouts, 8 splitters and 12 counters.
//
//	go run ./examples/wordcount            # splits in Go
//	go run ./examples/wordcount -python    # splits in Python
package main

import (
	"context"
	_ "embed"
	"flag"
	"fmt"
	"io"
	"log"
	"maps"
	"slices"
	"strings"

	"github.com/downspout-go/downspout/bolts/shell"
	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

var sentences = []string{"the rain runs down the roof", "the roof feeds the gutter", "the gutter feeds the downspout"}

//go:embed split.py
var splitInPython string

func main() {
	python := flag.Bool("python", false, "split sentences in Python")
	flag.Parse()
	run(*python)
}

func run(python bool) {
	var splitter topology.Bolt = topology.Each(split, topology.FieldsOf("word")...)
	if python {
		splitter = &shell.Bolt{Program: shell.Program{Command: []string{"python3", "-c", splitInPython}, Emits: []string{"word"}}}
	}
	totals, err := countWords(splitter, 300)
	if err != nil {
		log.Fatal(err)
	}
	for _, word := range slices.Sorted(maps.Keys(totals)) {
		fmt.Println(word, totals[word])
	}
}

func countWords(splitter topology.Bolt, sentencesPerSpout int) (map[string]int64, error) {
	t := topology.New("word-count")
	t.Spout("sentences", sentenceSpout(sentencesPerSpout)).Parallelism(5)
	t.Bolt("split", splitter).Parallelism(8).Grouped("sentences", topology.Shuffle())
	t.Bolt("count", topology.EachByKey(count, topology.FieldsOf("word", "count:int")...)).Parallelism(12).Grouped("split", topology.Fields("word"))

	totals := map[string]int64{}
	t.Bolt("report", topology.Each(func(t tuple.Tuple, _ *topology.Emitter) error {
		totals[t.String("word")] = t.Int("count")
		return nil
	})).Grouped("count", topology.Global())
	return totals, engine.Run(context.Background(), t, engine.Options{})
}

func sentenceSpout(limit int) topology.Spout {
	return &topology.BasicSpout{
		Streams: topology.Streams{Emits: topology.FieldsOf("sentence")},
		New: func(context.Context, *topology.Task) (topology.TupleReader, error) {
			sent := 0
			return topology.ReaderFunc(func(_ context.Context, out *topology.SpoutEmitter) error {
				if sent == limit {
					return io.EOF
				}
				out.Emit(sentences[sent%len(sentences)])
				sent++
				return nil
			}), nil
		},
	}
}

func split(t tuple.Tuple, out *topology.Emitter) error {
	for word := range strings.FieldsSeq(t.String("sentence")) {
		out.Emit(word)
	}
	return nil
}

func count(t tuple.Tuple, count *int, out *topology.Emitter) error {
	*count++
	out.Emit(t.String("word"), *count)
	return nil
}
