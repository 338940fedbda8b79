package keyed

import "github.com/downspout-go/downspout/topology"

// Untouched returns how much of the heap a table has reserved, in pages that take no memory until they are used.
func Untouched(state topology.KeyedState) int {
	if table, isTable := state.(*log); isTable {
		return len(table.arena) + table.left
	}
	return 0
}
