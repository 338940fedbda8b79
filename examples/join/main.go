// Join is Storm's SingleJoinExample: genders and ages arrive in opposite orders, and are paired by id.
//
//	go run ./examples/join
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"time"

	"github.com/downspout-go/downspout/bolts/join"
	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

func main() {
	genders := topology.Generate(func(_ context.Context, out *topology.SpoutEmitter) error {
		for id := range 10 {
			out.Emit(id, []string{"male", "female"}[id%2])
		}
		return io.EOF
	}, topology.FieldsOf("id:int", "gender")...)
	ages := topology.Generate(func(_ context.Context, out *topology.SpoutEmitter) error {
		for id := 9; id >= 0; id-- {
			out.Emit(id, id+20)
		}
		return io.EOF
	}, topology.FieldsOf("id:int", "age:int")...)

	t := topology.New("single-join")
	t.Spout("gender", genders)
	t.Spout("age", ages)
	t.Bolt("join", &join.Bolt{By: []string{"id"}, Kind: "inner", Match: "once", Within: 30 * time.Second}).From("gender").From("age")
	t.Bolt("print", topology.Each(func(t tuple.Tuple, _ *topology.Emitter) error {
		fmt.Println(t.String("gender"), t.Int("age"))
		return nil
	})).From("join")
	if err := engine.Run(context.Background(), t, engine.Options{}); err != nil {
		log.Fatal(err)
	}
}
