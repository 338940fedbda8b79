package spool

import (
	"math"
	"syscall"
)

// freeSpace returns the bytes left on the disk of dir. If it cannot tell, the writes will.
func freeSpace(dir string) int64 {
	var stat syscall.Statfs_t
	if syscall.Statfs(dir, &stat) != nil || stat.Blocks == 0 {
		return math.MaxInt64
	}
	return int64(stat.Bavail * uint64(stat.Bsize))
}
