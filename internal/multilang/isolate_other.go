//go:build !unix

package multilang

import "os/exec"

func isolate(*exec.Cmd) {}
