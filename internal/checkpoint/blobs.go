package checkpoint

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"iter"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/downspout-go/downspout/internal/disk"
)

// Blobs is where a Store keeps its bytes. Names are "folder/name" or "name".
type Blobs interface {
	// Put is atomic and durable. It goes through the parts once, and may hold on to them until it returns.
	Put(name string, parts iter.Seq[[]byte]) error
	// Get reads size bytes at offset, or fewer at the blob's end. A missing blob is fs.ErrNotExist.
	Get(name string, offset int64, size int) ([]byte, error)
	List(folder string) ([]disk.Entry, error)
	// Delete may be undone by a crash, until Sync. A missing blob is no error.
	Delete(name string) error
	Sync(folder string) error
}

// Parts returns what Put takes.
func Parts(parts ...[]byte) iter.Seq[[]byte] { return slices.Values(parts) }

// IsURL reports whether a location is written as one that processes share.
func IsURL(location string) bool { return strings.Contains(location, "://") }

// An Opener returns the blobs at a location that is written without its scheme. Requests end with ctx.
type Opener func(ctx context.Context, location string) (Blobs, error)

var openers = map[string]Opener{}

// Register makes Open know the locations of a URL scheme. Call it from an init function.
func Register(scheme string, open Opener) { openers[scheme] = open }

// Open returns the blobs at a directory, at file:///directory, or at a URL whose scheme is registered.
func Open(ctx context.Context, fsys disk.FS, location string) (Blobs, error) {
	scheme, rest, isURL := strings.Cut(location, "://")
	switch {
	case !isURL:
		return dir{fsys, location}, nil
	case scheme == "file" && fsys == disk.OS:
		return dir{disk.SharedAs(rest), rest}, nil
	case scheme == "file":
		return dir{fsys, rest}, nil
	case openers[scheme] != nil:
		return openers[scheme](ctx, rest)
	case scheme == "s3":
		return nil, errors.New("a bucket can be used only by a program that imports package service")
	default:
		return nil, errors.New("is a directory, file:///shared/directory or s3://bucket/prefix")
	}
}

// under is the blobs in one folder.
type under struct {
	blobs  Blobs
	folder string
}

func (u under) path(name string) string { return path.Join(u.folder, name) }
func (u under) Put(name string, parts iter.Seq[[]byte]) error {
	return u.blobs.Put(u.path(name), parts)
}
func (u under) List(folder string) ([]disk.Entry, error) { return u.blobs.List(u.path(folder)) }
func (u under) Delete(name string) error                 { return u.blobs.Delete(u.path(name)) }
func (u under) Sync(folder string) error                 { return u.blobs.Sync(u.path(folder)) }

func (u under) Get(name string, offset int64, size int) ([]byte, error) {
	return u.blobs.Get(u.path(name), offset, size)
}

// A dir keeps blobs as files.
type dir struct {
	fsys disk.FS
	root string
}

func (d dir) path(name string) string { return filepath.Join(d.root, filepath.FromSlash(name)) }

func (d dir) Put(name string, parts iter.Seq[[]byte]) error {
	if err := d.fsys.MkdirAll(filepath.Dir(d.path(name))); err != nil {
		return err
	}
	return disk.WriteParts(d.fsys, d.path(name), parts)
}

func (d dir) Get(name string, offset int64, size int) ([]byte, error) {
	if size == Whole {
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

// Whole is the size that reads all of a blob.
const Whole = -1
