//go:build !linux

package devserver

import "os/exec"

// DieWithParent needs Linux. Elsewhere a child stays in its parent's process group.
func DieWithParent(*exec.Cmd) {}
