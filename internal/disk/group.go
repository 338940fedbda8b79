package disk

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

const (
	groupWritable = 0o020
	groupFile     = 0o660
	// The setgid bit gives new files the folder's group, whoever makes them.
	groupFolder = 0o770 | fs.ModeSetgid
)

// SharedAs returns the real file system for a folder that several processes use. If the folder's group may write
// to it, then so it may to all that is made in it, and the processes need not run as one user.
func SharedAs(folder string) FS {
	info, err := os.Stat(folder)
	if err != nil || info.Mode()&groupWritable == 0 {
		return OS
	}
	return groupFS{}
}

// A groupFS sets each mode outright, since the umask would take the group's rights away.
type groupFS struct{ osFS }

func (g groupFS) Create(path string) (File, error) {
	file, err := g.osFS.Create(path)
	if err != nil {
		return nil, err
	}
	_ = os.Chmod(path, groupFile) // It fails for another user's file, which has the mode already.
	return file, nil
}

func (g groupFS) MkdirAll(dir string) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := g.MkdirAll(filepath.Dir(dir)); err != nil {
		return err
	}
	err := os.Mkdir(dir, groupFolder)
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return os.Chmod(dir, groupFolder)
}
