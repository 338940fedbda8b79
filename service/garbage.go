package service

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

const (
	// garbagePercent is a quarter of Go's own. Frames hold no pointers, so collecting often is cheap, and saves much memory.
	garbagePercent = 25
	// leastGarbage spares a small heap. Without it, the heap would be collected forty times while it first grows.
	leastGarbage = 28 << 20
)

// paceCollections sets how much garbage there may be before the next collection, and does so again after that one.
func paceCollections() {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	const smallestHeap = 4 << 20 // Go reckons with no less.
	percent := 100 * leastGarbage / max(live[0].Value.Uint64(), smallestHeap)
	debug.SetGCPercent(max(int(percent), garbagePercent))
	runtime.AddCleanup(new(*int), func(struct{}) { paceCollections() }, struct{}{})
}
