package admin

import (
	"cmp"
	"net/http"

	"github.com/downspout-go/downspout/drpc"
	"github.com/downspout-go/downspout/internal/plan"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
)

func (s *Server) serveDRPC(w http.ResponseWriter, r *http.Request) {
	running := s.current().plan()
	if running == nil {
		http.Error(w, "no worker is running in this process", http.StatusServiceUnavailable)
		return
	}
	functions, err := functionsOf(running)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	functions.ServeHTTP(w, r)
}

// functionsOf returns the functions among a plan's spouts, of which there may be none.
func functionsOf(p *plan.Plan) (drpc.Server, error) {
	server := drpc.Server{}
	for _, node := range p.Nodes {
		if spout, ok := node.Spout.(*drpc.Spout); ok {
			name := cmp.Or(spout.Function, node.Name)
			if server[name] != nil {
				return nil, &topology.Error{Component: node.Name, Err: option.Errorf("function", "another spout is also called %q; rename one", name)}
			}
			server[name] = spout
		}
	}
	return server, nil
}
