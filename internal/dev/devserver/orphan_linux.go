package devserver

import (
	"os/exec"
	"syscall"
)

// DieWithParent keeps a child from outliving a test that crashed, and keeps Ctrl-C from reaching it
// before its parent has cleaned up.
func DieWithParent(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
