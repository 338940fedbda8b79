package rig

import (
	"fmt"
	"os"
	"strings"
	"time"
)

// CPU returns the processor time that a running process has used. It needs Linux.
func CPU(pid int) (time.Duration, error) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return 0, fmt.Errorf("measuring a server needs Linux: %w", err)
	}
	const tick, userField = 10 * time.Millisecond, 11 // counted from the field after the name
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	var user, system time.Duration
	_, err = fmt.Sscan(fields[userField]+" "+fields[userField+1], &user, &system)
	return (user + system) * tick, err
}

// PeakRSS returns the most memory that a running process has held, in bytes, or 0 if that is not known.
func PeakRSS(pid int) int64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kib int64
	_, _ = fmt.Sscan(rest, &kib)
	return kib << 10
}
