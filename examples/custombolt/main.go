// Custombolt is the whole downspout command, with one more type of bolt for its config to name.
//
//	go run ./examples/custombolt run -c examples/custombolt/downspout.yaml --dry-run
//
// Without --dry-run it keeps its state in ./state, and so reads the file only once.
package main

import (
	"context"
	"strings"

	"github.com/downspout-go/downspout/service"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

func main() { newService().Main() }

func newService() *service.Service {
	s := service.New()
	s.RegisterBolt("section", newSection)
	return s
}

// A section bolt names the part of the site that a request was for. Its tagged fields are its options.
type section struct {
	topology.Basic
	Depth int `option:"depth" default:"1" doc:"How many folders of the path make a section."`
}

func newSection() topology.Bolt {
	s := new(section)
	s.Uses, s.Emits = []string{"path", "status"}, topology.FieldsOf("section", "status:int")
	s.New = func(context.Context, *topology.Task) (topology.TupleExecutor, error) { return s, nil }
	return s
}

func (s *section) Execute(t tuple.Tuple, out *topology.Emitter) error {
	folders := strings.Split(t.String("path"), "/")
	out.Emit(strings.Join(folders[:min(s.Depth+1, len(folders))], "/"), t.Int("status"))
	return nil
}
