package checkpoint

import (
	"errors"
	"io"
	"io/fs"
	"path/filepath"

	"github.com/downspout-go/downspout/internal/disk"
)

// Blobs is where a Store keeps its bytes. Names are "folder/name" or "name".
type Blobs interface {
	// Put is atomic and durable.
	Put(name string, parts ...[]byte) error
	// Get reads size bytes at offset, or fewer at the blob's end. A missing blob is fs.ErrNotExist.
	Get(name string, offset int64, size int) ([]byte, error)
	List(folder string) ([]disk.Entry, error)
	// Delete may be undone by a crash, until Sync. A missing blob is no error.
	Delete(name string) error
	Sync(folder string) error
}

// Dir keeps blobs as files under a directory.
func Dir(fsys disk.FS, path string) Blobs { return dir{fsys, path} }

type dir struct {
	fsys disk.FS
	root string
}

func (d dir) path(name string) string { return filepath.Join(d.root, filepath.FromSlash(name)) }

func (d dir) Put(name string, parts ...[]byte) error {
	if err := d.fsys.MkdirAll(filepath.Dir(d.path(name))); err != nil {
		return err
	}
	return disk.WriteFile(d.fsys, d.path(name), parts...)
}

func (d dir) Get(name string, offset int64, size int) ([]byte, error) {
	if size == whole {
		return disk.ReadFile(d.fsys, d.path(name))
	}
	file, err := d.fsys.Open(d.path(name))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data := make([]byte, size)
	n, err := file.ReadAt(data, offset)
	return data[:n], unless(err, io.EOF)
}

func (d dir) List(folder string) ([]disk.Entry, error) {
	entries, err := d.fsys.List(d.path(folder))
	return entries, unless(err, fs.ErrNotExist)
}

func (d dir) Delete(name string) error { return unless(d.fsys.Remove(d.path(name)), fs.ErrNotExist) }
func (d dir) Sync(folder string) error { return unless(d.fsys.SyncDir(d.path(folder)), fs.ErrNotExist) }

func unless(err, expected error) error {
	if errors.Is(err, expected) {
		return nil
	}
	return err
}

// whole is the size that reads all of a blob.
const whole = -1

// Discard keeps nothing, for runs that have no state.
var Discard Blobs = discard{}

type discard struct{}

func (discard) Put(string, ...[]byte) error            { return nil }
func (discard) Get(string, int64, int) ([]byte, error) { return nil, fs.ErrNotExist }
func (discard) List(string) ([]disk.Entry, error)      { return nil, nil }
func (discard) Delete(string) error                    { return nil }
func (discard) Sync(string) error                      { return nil }
