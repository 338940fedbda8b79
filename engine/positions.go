package engine

import (
	"maps"
	"sync"

	"github.com/downspout-go/downspout/topology"
)

// positions are a spout's. A map that has been handed out is never changed.
type positions struct {
	mu      sync.Mutex
	current map[string]topology.Position
	owned   bool // current has not been handed out
	version uint64
}

func (p *positions) apply(moves map[string]*topology.Position) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for key, position := range moves {
		if old, found := p.current[key]; position == nil && !found || position != nil && found && old == *position {
			continue
		}
		if !p.owned {
			shared := p.current
			p.current, p.owned, p.version = make(map[string]topology.Position, len(shared)+1), true, p.version+1
			maps.Copy(p.current, shared)
		}
		if position == nil {
			delete(p.current, key)
		} else {
			p.current[key] = *position
		}
	}
}

func (p *positions) set(key string, position topology.Position) {
	p.apply(map[string]*topology.Position{key: &position})
}

func (p *positions) get(key string) topology.Position {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.current[key]
}

// A bookmark is a spout's positions at a cut.
type bookmark struct {
	positions map[string]topology.Position
	version   uint64
}

func (p *positions) snapshot() (m bookmark, changed bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	changed, p.owned = p.owned, false
	return bookmark{p.current, p.version}, changed
}
