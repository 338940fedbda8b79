package admin

import (
	"fmt"
	"maps"
	"net/http"
	"slices"

	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/internal/health"
)

// conditions returns each component's worst condition among this process's workers, those that it only stands by
// for included. The engine's own is under "".
func (p *Pipeline) conditions() map[string]engine.Condition {
	all := map[string]engine.Condition{}
	add := func(conditions map[string]engine.Condition) {
		for name, condition := range conditions {
			if known, found := all[name]; !found || condition.IsWorse(known) {
				all[name] = condition
			}
		}
	}
	for _, e := range p.Engines {
		add(e.Conditions())
	}
	for _, keeper := range p.Keepers {
		add(keeper.Troubles())
	}
	return all
}

// serveReadiness answers whether a rolling update may go on to stop the next copy.
func (s *Server) serveReadiness(w http.ResponseWriter, _ *http.Request) {
	if why := s.current().unready(); why != "" {
		http.Error(w, why, http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ready")
}

// unready returns why the process is not ready, or "".
//
// A copy that is waiting or losing may be a new one with a wrong address or password, so it stops the update.
// One that is only paused is ready: it loses nothing, and the update may be what raises its limit.
func (p *Pipeline) unready() string {
	conditions := p.conditions()
	for _, name := range slices.Sorted(maps.Keys(conditions)) {
		condition := conditions[name]
		if condition.Status < health.Waiting {
			continue
		}
		if name == "" {
			name = "the engine"
		}
		return fmt.Sprintf("%s is %s: %s", name, condition.Status, condition.Activity)
	}
	if len(p.Engines) == 0 && !p.StandingBy {
		return "starting"
	}
	for _, e := range p.Engines {
		if !isRunning(e) {
			return "starting"
		}
	}
	for _, keeper := range p.Keepers {
		if !keeper.InStep() {
			return "not yet in step with the copy that reads Pub/Sub"
		}
	}
	return ""
}
