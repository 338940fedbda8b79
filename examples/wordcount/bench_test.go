package main

import (
	"hash/maphash"
	"strings"
	"sync"
	"testing"

	"github.com/downspout-go/downspout/topology"
)

// BenchmarkWordCount runs the example's graph, and the same graph on channels with one tuple for each send.
func BenchmarkWordCount(b *testing.B) {
	const sentencesPerSpout = 120_000
	const words = 5 * sentencesPerSpout / 3 * 16
	measure := func(name string, countWords func() (map[string]int64, error)) {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if totals, err := countWords(); err != nil || totals["the"] != words/16*6 {
					b.Fatal(totals, err)
				}
			}
			b.ReportMetric(float64(b.N)*(5*sentencesPerSpout+2*words)/b.Elapsed().Seconds(), "tuples/s")
		})
	}
	measure("downspout", func() (map[string]int64, error) {
		return countWords(topology.Each(split, topology.FieldsOf("word")...), sentencesPerSpout)
	})
	measure("channels-of-tuples", func() (map[string]int64, error) { return countOnTupleChannels(sentencesPerSpout), nil })
	measure("channels-of-go-types", func() (map[string]int64, error) { return countOnTypedChannels(sentencesPerSpout), nil })
}

// countOnTupleChannels sends lists of values, as a framework that knows no types must.
func countOnTupleChannels(sentencesPerSpout int) map[string]int64 {
	toSplit, toCount, toReport := channels[[]any](8), channels[[]any](12), channels[[]any](1)
	seed := maphash.MakeSeed()
	go stage(5, toSplit, func(int) {
		for i := range sentencesPerSpout {
			toSplit[i%len(toSplit)] <- []any{sentences[i%len(sentences)]}
		}
	})
	go stage(8, toCount, func(task int) {
		for t := range toSplit[task] {
			for word := range strings.FieldsSeq(t[0].(string)) {
				toCount[maphash.String(seed, word)%12] <- []any{word}
			}
		}
	})
	go stage(12, toReport, func(task int) {
		counts := map[string]int64{}
		for t := range toCount[task] {
			word := t[0].(string)
			counts[word]++
			toReport[0] <- []any{t[0], counts[word]}
		}
	})
	totals := map[string]int64{}
	for t := range toReport[0] {
		totals[t[0].(string)] = t[1].(int64)
	}
	return totals
}

// countOnTypedChannels is written for this one graph, and allocates nothing.
func countOnTypedChannels(sentencesPerSpout int) map[string]int64 {
	type total struct {
		word  string
		count int64
	}
	toSplit, toCount, toReport := channels[string](8), channels[string](12), channels[total](1)
	seed := maphash.MakeSeed()
	go stage(5, toSplit, func(int) {
		for i := range sentencesPerSpout {
			toSplit[i%len(toSplit)] <- sentences[i%len(sentences)]
		}
	})
	go stage(8, toCount, func(task int) {
		for sentence := range toSplit[task] {
			for word := range strings.FieldsSeq(sentence) {
				toCount[maphash.String(seed, word)%12] <- word
			}
		}
	})
	go stage(12, toReport, func(task int) {
		counts := map[string]int64{}
		for word := range toCount[task] {
			counts[word]++
			toReport[0] <- total{word, counts[word]}
		}
	})
	totals := map[string]int64{}
	for latest := range toReport[0] {
		totals[latest.word] = latest.count
	}
	return totals
}

func channels[T any](count int) (made []chan T) {
	for range count {
		made = append(made, make(chan T, 1024))
	}
	return made
}

func stage[T any](tasks int, outputs []chan T, run func(task int)) {
	var running sync.WaitGroup
	for task := range tasks {
		running.Go(func() { run(task) })
	}
	running.Wait()
	for _, output := range outputs {
		close(output)
	}
}
