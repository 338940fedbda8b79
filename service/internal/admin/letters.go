package admin

import (
	"net/http"
	"time"

	"github.com/downspout-go/downspout/engine"
)

const shownDeadLetters = 50

func (s *Server) serveDeadLetters(w http.ResponseWriter, r *http.Request) {
	var letters []engine.DeadLetter
	saved, err := engine.OpenSaved(r.Context(), s.current().State)
	if err == nil {
		letters, err = saved.RecentDeadLetters(shownDeadLetters)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	writeJSON(w, append([]engine.DeadLetter{}, letters...))
}

// censusLimit bounds what one request takes from the pipeline, however many dead letters there are.
const censusLimit = 200 * time.Millisecond

// serveLetterSummary counts the dead letters that are kept, by component and, for a trusted caller, by cause.
func (s *Server) serveLetterSummary(w http.ResponseWriter, r *http.Request, trusted bool) {
	saved, err := engine.OpenSaved(r.Context(), s.current().State)
	if err != nil {
		http.Error(w, "the state cannot be read", http.StatusInternalServerError)
		return
	}
	summary, complete, err := s.census.Take(saved, censusLimit)
	counts := map[string]int{}
	for _, group := range summary.Groups() {
		counts[group.Component] += group.Count
	}
	page := map[string]any{"complete": complete && err == nil, "counts": counts}
	if trusted {
		page["causes"] = summary.Groups()
	}
	writeJSON(w, page)
}
