// Rollingtopwords is storm-starter's RollingTopWords: every three seconds, the most frequent words of the last nine.
// It goes by the words' own times, so it prints the same at any speed.
//
//	go run ./examples/rollingtopwords
package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log"
	"slices"
	"time"

	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
)

const (
	length = 9 * time.Second
	every  = 3 * time.Second
	topN   = 2
)

type Word struct {
	Time time.Time
	Word string
}

type Count struct {
	Time  time.Time // when its window ended
	Word  string
	Count int
}

type Ranking struct {
	Time time.Time
	Top  []string
}

// words says ten words a second for twelve seconds, in which one topic gives way to another.
func words(_ context.Context, emit func(Word)) error {
	start := time.Date(2026, time.March, 10, 8, 0, 0, 0, time.UTC)
	for i := range 120 {
		topic := []string{"drizzle", "storm"}[i/60]
		emit(Word{start.Add(time.Duration(i) * time.Second / 10), []string{topic, topic, topic, "gutter", "roof"}[i%5]})
	}
	return io.EOF
}

func count(w topology.Window[Word], emit func(Count)) error {
	emit(Count{w.End, w.Tuples[0].Word, len(w.Tuples)})
	return nil
}

func rank(w topology.Window[Count], emit func(Ranking)) error {
	counts := slices.SortedFunc(slices.Values(w.Tuples), func(a, b Count) int {
		return cmp.Or(b.Count-a.Count, cmp.Compare(a.Word, b.Word))
	})
	ranking := Ranking{Time: w.Start}
	for _, c := range counts[:min(topN, len(counts))] {
		ranking.Top = append(ranking.Top, fmt.Sprint(c.Word, ":", c.Count))
	}
	emit(ranking)
	return nil
}

func main() {
	t := topology.New("rolling-top-words")
	t.Spout("words", topology.Produce(words))
	t.Bolt("count", topology.ProcessWindows(topology.Windows{Size: length, Slide: every, Lateness: option.None}, count)).
		Parallelism(4).Grouped("words", topology.Fields("word"))
	t.Bolt("rank", topology.ProcessWindows(topology.Windows{Size: every, Lateness: option.None}, rank)).
		Grouped("count", topology.Global())
	t.Bolt("print", topology.Consume(func(r Ranking) error {
		fmt.Println(r.Time.Format(time.TimeOnly), r.Top)
		return nil
	})).From("rank")
	if err := engine.Run(context.Background(), t, engine.Options{}); err != nil {
		log.Fatal(err)
	}
}
