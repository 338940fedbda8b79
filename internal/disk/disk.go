// Package disk is the file system as the spool and the checkpoint store use it, so that tests can crash it.
package disk

import (
	"errors"
	"io"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"slices"
)

// FS creates files and folders that are private to the user.
type FS interface {
	// Create opens an empty file for writing and reading.
	Create(path string) (File, error)
	// Open opens an existing file for reading.
	Open(path string) (File, error)
	Rename(from, to string) error
	Remove(path string) error
	MkdirAll(dir string) error
	// List returns the files in dir, sorted by name.
	List(dir string) ([]Entry, error)
	// SyncDir makes the files created, renamed and removed in dir survive a power cut.
	SyncDir(dir string) error
}

// File is an open file.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Truncate(size int64) error
	Sync() error
}

// Entry is a file in a folder.
type Entry struct {
	Name string
	Size int64
}

// tempSuffix marks a file that WriteFile has not finished.
const tempSuffix = ".tmp"

// WriteFile durably replaces the file at path with the joined parts. After a crash it is whole or as it was.
func WriteFile(fsys FS, path string, parts ...[]byte) error {
	return WriteParts(fsys, path, slices.Values(parts))
}

// WriteParts is WriteFile for parts that are made as they are needed.
func WriteParts(fsys FS, path string, parts iter.Seq[[]byte]) error {
	temp := path + tempSuffix
	file, err := fsys.Create(temp)
	if err != nil {
		return err
	}
	if err = writeAll(file, parts); err == nil {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err == nil {
		err = fsys.Rename(temp, path)
	}
	if err != nil {
		_ = fsys.Remove(temp) // On a full disk the room matters; a leftover is harmless.
		return err
	}
	return fsys.SyncDir(filepath.Dir(path))
}

// ReadFile returns the whole file at path.
func ReadFile(fsys FS, path string) ([]byte, error) {
	file, err := fsys.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.NewSectionReader(file, 0, 1<<62))
}

// OS is the real file system.
var OS FS = osFS{}

type osFS struct{}

func (osFS) Create(path string) (File, error) {
	return os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o600)
}

func (osFS) Open(path string) (File, error) { return os.Open(path) }
func (osFS) Rename(from, to string) error   { return os.Rename(from, to) }
func (osFS) Remove(path string) error       { return os.Remove(path) }
func (osFS) MkdirAll(dir string) error      { return os.MkdirAll(dir, 0o700) }

func (osFS) List(dir string) ([]Entry, error) {
	found, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	var entries []Entry
	for _, entry := range found {
		info, err := entry.Info()
		switch {
		case errors.Is(err, fs.ErrNotExist): // Removed since the folder was read.
		case err != nil:
			return nil, err
		case !info.IsDir():
			entries = append(entries, Entry{Name: entry.Name(), Size: info.Size()})
		}
	}
	return entries, nil
}

func (osFS) SyncDir(dir string) error {
	folder, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}
