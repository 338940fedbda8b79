package drpc_test

import (
	"context"
	"fmt"
	"net/http/httptest"
	"strings"

	"github.com/downspout-go/downspout/drpc"
	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// longest keeps the longest word of one call.
type longest struct{ word string }

func (l *longest) Execute(t tuple.Tuple, _ *drpc.Emitter) error {
	if word := t.String("word"); len(word) > len(l.word) {
		l.word = word
	}
	return nil
}

func (l *longest) Finish(out *drpc.Emitter) error {
	out.Emit(l.word)
	return nil
}

// A function of two stages, called in the process and over HTTP.
func Example() {
	split := drpc.Each(func(t tuple.Tuple, out *drpc.Emitter) error {
		for word := range strings.FieldsSeq(t.String(drpc.ArgsField)) {
			out.Emit(word)
		}
		return nil
	}, topology.FieldsOf("word")...)
	pick := drpc.PerCall(func() drpc.Finisher { return new(longest) }, topology.FieldsOf("word")...)

	t := topology.New("words")
	function := drpc.Linear(t, "longest", drpc.Stage{Name: "split", Bolt: split}, drpc.Stage{Name: "pick", Bolt: pick, Tasks: 2})
	ctx, stop := context.WithCancel(context.Background())
	ended := make(chan error)
	go func() { ended <- engine.Run(ctx, t, engine.Options{}) }()

	fmt.Println(function.Call(ctx, "rain on the roof tiles"))

	server := httptest.NewServer(drpc.Server{"longest": function})
	defer server.Close()
	fmt.Println(drpc.Client{URL: server.URL}.Call(ctx, "longest", "down the downspout"))

	stop()
	fmt.Println(<-ended)
	// Output:
	// tiles <nil>
	// downspout <nil>
	// <nil>
}
