package file

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/cespare/xxhash/v2"
)

// An inode tells a file from all others while this process runs.
type inode struct{ device, number uint64 }

func inodeOf(info fs.FileInfo) inode {
	stat := info.Sys().(*syscall.Stat_t)
	return inode{uint64(stat.Dev), stat.Ino} //nolint:unconvert // Dev has another type on macOS.
}

// fileID stands for a file or a folder from one run to the next. It leaves out the device, whose number can change
// at a reboot, and has the time of birth, since a new file often gets the inode of one that was just deleted.
func fileID(path string, info fs.FileInfo) uint32 {
	return shortHash(fmt.Sprint(inodeOf(info).number, " ", birthTime(path)))
}

// stampOf changes when a file is written to.
func stampOf(info fs.FileInfo) uint32 {
	return shortHash(fmt.Sprint(info.Size(), " ", info.ModTime().UnixNano()))
}

// shortHash is never zero, which a record uses for "not known".
func shortHash(text string) uint32 { return max(1, uint32(xxhash.Sum64String(text))) }

func folderID(path string) uint32 {
	info, err := os.Stat(path)
	if err != nil {
		return 0
	}
	return fileID(path, info)
}

func nameHash(path string) uint32 { return shortHash(filepath.Clean(path)) }
