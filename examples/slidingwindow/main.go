// Slidingwindow is storm-starter's SlidingWindowTopology: the sum of the last thirty numbers after every ten, and the
// average of every three such sums.
//
//	go run ./examples/slidingwindow
package main

import (
	"context"
	"fmt"
	"io"
	"log"

	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/topology"
)

type Number struct{ Value float64 }

func numbers(_ context.Context, emit func(Number)) error {
	for n := range 90 {
		emit(Number{float64(n + 1)})
	}
	return io.EOF
}

func total(numbers []Number) (total float64) {
	for _, n := range numbers {
		total += n.Value
	}
	return total
}

func sum(w topology.Window[Number], emit func(Number)) error {
	emit(Number{total(w.Tuples)})
	return nil
}

func average(w topology.Window[Number], emit func(Number)) error {
	emit(Number{total(w.Tuples) / float64(len(w.Tuples))})
	return nil
}

func main() {
	t := topology.New("sliding-window")
	t.Spout("numbers", topology.Produce(numbers))
	t.Bolt("sum", topology.ProcessWindows(topology.Windows{Count: 30, CountSlide: 10}, sum)).From("numbers")
	t.Bolt("average", topology.ProcessWindows(topology.Windows{Count: 3}, average)).From("sum")
	t.Bolt("print", topology.Consume(func(n Number) error {
		fmt.Printf("%.1f\n", n.Value)
		return nil
	})).From("average")
	if err := engine.Run(context.Background(), t, engine.Options{}); err != nil {
		log.Fatal(err)
	}
}
