//go:build amd64 || arm64

package keyed

import "unsafe"

// prefetch has the processor load size bytes into its cache, and does not wait for them. It never faults, so the
// bytes may run past the end of what start points into.
//
//go:noescape
func prefetch(start unsafe.Pointer, size int)
