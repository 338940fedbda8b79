//go:build unix

package multilang

import (
	"os/exec"
	"syscall"
)

// isolate gives the program a process group, so that Ctrl-C leaves it to finish its tuples, and so that
// killing a wrapper script also kills what the script runs.
func isolate(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
}
