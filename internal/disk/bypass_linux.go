package disk

import (
	"os"

	"golang.org/x/sys/unix"
)

// bypassCache only saves CPU, so a file system may refuse it.
func bypassCache(file File) {
	if file, isOS := file.(*os.File); isOS {
		_, _ = unix.FcntlInt(file.Fd(), unix.F_SETFL, unix.O_DIRECT)
	}
}
