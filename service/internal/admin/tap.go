package admin

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/downspout-go/downspout/internal/suggest"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

const (
	defaultTapRate = 10
	maxTapRate     = 1000
)

// serveTap streams a sample of ?stream= as JSON lines: up to ?rate= rows a second, and ?limit= in all.
// It never slows the stream down, and ends when the workers are replaced.
func (s *Server) serveTap(w http.ResponseWriter, r *http.Request) {
	p := s.current()
	component, stream, _ := strings.Cut(r.FormValue("stream"), ".")
	stream = cmp.Or(stream, topology.Default)
	rate, _ := strconv.Atoi(r.FormValue("rate"))
	limit, _ := strconv.Atoi(r.FormValue("limit"))
	rate = min(cmp.Or(max(rate, 0), defaultTapRate), maxTapRate)
	if err := p.hasStream(component, stream); err != nil {
		http.Error(w, err.Error(), http.StatusNotFound)
		return
	}

	var allowed atomic.Int64
	allowed.Store(int64(rate))
	rows := make(chan []byte, rate)
	sample := func(emitted string, frame *tuple.Frame) {
		for row := 0; emitted == stream && row < frame.Len() && allowed.Add(-1) >= 0; row++ {
			select {
			case rows <- append(frame.Tuple(row).AppendJSON(nil), '\n'):
			default:
			}
		}
	}
	for _, e := range p.Engines {
		if remove, err := e.Tap(component, sample); err == nil {
			defer remove()
		}
	}

	w.Header().Set("Content-Type", "application/x-ndjson")
	response, seconds := http.NewResponseController(w), time.Tick(time.Second)
	for sent := 0; (limit <= 0 || sent < limit) && response.Flush() == nil; {
		select {
		case row := <-rows:
			_, _ = w.Write(row) // Flush reports a client that has gone.
			sent++
		case <-seconds:
			allowed.Store(int64(rate))
		case <-p.replaced:
			return
		case <-r.Context().Done():
			return
		}
	}
}

func (p *Pipeline) hasStream(component, stream string) error {
	plan := p.plan()
	if plan == nil {
		return errors.New("no worker is running in this process")
	}
	var known []string
	for _, node := range plan.Nodes {
		for _, name := range slices.Sorted(maps.Keys(node.Outputs)) {
			if node.Name == component && name == stream {
				return nil
			}
			known = append(known, strings.TrimSuffix(node.Name+"."+name, "."+topology.Default))
		}
	}
	asked := strings.TrimSuffix(component+"."+stream, "."+topology.Default)
	return fmt.Errorf("there is no stream %q; %s", asked, suggest.Hint(asked, known))
}
