package checkpoint

import (
	"encoding/json"
	"strings"
)

// migrate brings a manifest of an earlier version up to date. Its records are read as they are, and
// a record of dead letters names its own fields.
func (m *Manifest) migrate() error {
	if m.Version == Version {
		return nil
	}
	m.Version = Version
	m.Ran = m.Stopped || len(m.Components) > 0
	exchange := m.Components["exchange"]
	if exchange == nil {
		return nil
	}
	// Version 1 kept what it knew of other workers among the exchange's positions.
	for key, position := range exchange.Positions {
		switch {
		case key == "settling":
			m.Settling = true
		case strings.HasPrefix(key, "clock of "):
			var clock Clock
			if err := json.Unmarshal([]byte(position.Note), &clock); err != nil {
				return err
			}
			m.Clocks = append(m.Clocks, clock)
		default:
			continue
		}
		delete(exchange.Positions, key)
	}
	return nil
}
