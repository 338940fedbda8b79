// Reach is Storm's ReachTopology: a DRPC function that counts the people who follow anyone who tweeted a URL.
//
//	go run ./examples/reach                                  # the graph is in memory
//	go run ./examples/reach -graph miniredis                 # in a Redis inside this process
//	go run ./examples/reach -graph redis://localhost:6379    # in your Redis, under reach-example:*
package main

import (
	"context"
	"flag"
	"fmt"
	"log"

	"github.com/downspout-go/downspout/drpc"
	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

func main() {
	where := flag.String("graph", "memory", "where the graph is kept: memory, miniredis or a Redis URL")
	flag.Parse()
	if err := run(*where); err != nil {
		log.Fatal(err)
	}
}

func run(where string) error {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	members, err := openGraph(ctx, where)
	if err != nil {
		return err
	}

	t := topology.New("reach")
	reach := drpc.Linear(t, "reach",
		drpc.Stage{Name: "tweeters", Tasks: 3, Bolt: expand(members, "tweeters:", drpc.ArgsField, "tweeter")},
		drpc.Stage{Name: "followers", Tasks: 12, Bolt: expand(members, "followers:", "tweeter", "follower"), Grouping: topology.Shuffle()},
		drpc.Stage{Name: "unique", Tasks: 6, Bolt: drpc.PerCall(newUniquer, topology.FieldsOf("count:int")...), Grouping: drpc.ByRequest("follower")},
		drpc.Stage{Name: "sum", Tasks: 2, Bolt: drpc.PerCall(newSum, topology.FieldsOf("reach:int")...)})
	ended := make(chan error, 1)
	go func() { ended <- engine.Run(ctx, t, engine.Options{}) }()

	for _, url := range []string{"foo.com/blog/1", "engineering.twitter.com/blog/5", "tech.backtype.com/blog/123", "notaurl.com"} {
		result, err := reach.Call(ctx, url)
		if err != nil {
			return err
		}
		fmt.Println("reach of", url, "is", result)
	}
	stop()
	return <-ended
}

// expand emits the members of the set that a field names.
func expand(members graph, prefix, from, to string) *drpc.Bolt {
	return drpc.Each(func(t tuple.Tuple, out *drpc.Emitter) error {
		names, err := members(out.Context(), prefix+t.String(from))
		for _, name := range names {
			out.Emit(name)
		}
		return err
	}, topology.FieldsOf(to)...)
}

// A uniquer counts its task's share of one call's followers.
type uniquer map[string]bool

func newUniquer() drpc.Finisher { return uniquer{} }

func (u uniquer) Execute(t tuple.Tuple, _ *drpc.Emitter) error {
	u[t.String("follower")] = true
	return nil
}

func (u uniquer) Finish(out *drpc.Emitter) error {
	out.Emit(len(u))
	return nil
}

type sum struct{ total int64 }

func newSum() drpc.Finisher { return new(sum) }

func (s *sum) Execute(t tuple.Tuple, _ *drpc.Emitter) error {
	s.total += t.Int("count")
	return nil
}

func (s *sum) Finish(out *drpc.Emitter) error {
	out.Emit(s.total)
	return nil
}
