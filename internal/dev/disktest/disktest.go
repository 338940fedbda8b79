// Package disktest is an in-memory file system that fills up, crashes and loses what was not synced.
package disktest

import (
	"errors"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"sync"
	"syscall"

	"github.com/downspout-go/downspout/internal/disk"
)

// ErrCrashed is the result of every call after the crash.
var ErrCrashed = errors.New("the machine has crashed")

// FS is a disk.FS. A step is a call that changes something.
type FS struct {
	mu      sync.Mutex
	files   map[string]*inode
	durable map[string]*inode // names as of each folder's last sync
	steps   int
	crashAt int
	crashed chan struct{}
	full    bool
}

type inode struct{ data, synced []byte }

// New returns an empty file system.
func New() *FS {
	return &FS{files: map[string]*inode{}, durable: map[string]*inode{}, crashed: make(chan struct{})}
}

// CrashAt makes the nth step from now, and every call after it, fail. A write at that step is torn.
func (f *FS) CrashAt(n int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.crashAt = f.steps + n
}

// Crashed is closed at the crash.
func (f *FS) Crashed() <-chan struct{} { return f.crashed }

// SetFull makes writes store half of their bytes and fail with ENOSPC, or work again.
func (f *FS) SetFull(full bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.full = full
}

// Reboot returns what a power cut leaves: all that was synced, and a random part of the rest.
func (f *FS) Reboot(random *rand.Rand) *FS {
	f.mu.Lock()
	defer f.mu.Unlock()
	next := New()
	names := maps.Clone(f.durable)
	maps.Copy(names, f.files)
	for _, name := range slices.Sorted(maps.Keys(names)) {
		node := f.files[name]
		if random.IntN(2) == 0 {
			node = f.durable[name]
		}
		if node == nil {
			continue
		}
		data := slices.Clone(node.synced)
		if unsynced := len(node.data) - len(data); unsynced > 0 {
			data = append(data, node.data[len(data):][:random.IntN(unsynced+1)]...)
			if random.IntN(3) == 0 { // The size reached the disk, and the last blocks did not.
				data = append(data, make([]byte, len(node.data)-len(data))...)
			}
		}
		next.files[name] = &inode{data: data, synced: slices.Clone(data)}
		next.durable[name] = next.files[name]
	}
	return next
}

func (f *FS) down() bool { return f.crashAt > 0 && f.steps >= f.crashAt }

// read runs a call that changes nothing.
func (f *FS) read(call func() error) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.down() {
		return ErrCrashed
	}
	return call()
}

// step runs change, or torn if this is the step that crashes.
func (f *FS) step(change func() error, torn func()) error {
	return f.read(func() error {
		if f.steps++; !f.down() {
			return change()
		}
		if torn != nil {
			torn()
		}
		close(f.crashed)
		return ErrCrashed
	})
}

func (f *FS) exists(path string) error {
	if f.files[path] == nil {
		return &fs.PathError{Op: "open", Path: path, Err: fs.ErrNotExist}
	}
	return nil
}

// Create implements disk.FS.
func (f *FS) Create(path string) (disk.File, error) {
	node := &inode{}
	return file{f, node}, f.step(func() error { f.files[path] = node; return nil }, nil)
}

// Open implements disk.FS.
func (f *FS) Open(path string) (disk.File, error) {
	opened := file{fs: f}
	err := f.read(func() error { opened.node = f.files[path]; return f.exists(path) })
	return opened, err
}

// Rename implements disk.FS.
func (f *FS) Rename(from, to string) error {
	return f.step(func() error {
		if err := f.exists(from); err != nil {
			return err
		}
		f.files[to] = f.files[from]
		delete(f.files, from)
		return nil
	}, nil)
}

// Remove implements disk.FS.
func (f *FS) Remove(path string) error {
	return f.step(func() error {
		defer delete(f.files, path)
		return f.exists(path)
	}, nil)
}

// MkdirAll implements disk.FS. Every folder exists.
func (f *FS) MkdirAll(string) error { return f.read(func() error { return nil }) }

// List implements disk.FS.
func (f *FS) List(dir string) ([]disk.Entry, error) {
	var entries []disk.Entry
	err := f.read(func() error {
		for _, path := range slices.Sorted(maps.Keys(f.files)) {
			if filepath.Dir(path) == dir {
				entries = append(entries, disk.Entry{Name: filepath.Base(path), Size: int64(len(f.files[path].data))})
			}
		}
		return nil
	})
	return entries, err
}

// SyncDir implements disk.FS.
func (f *FS) SyncDir(dir string) error {
	return f.step(func() error {
		maps.DeleteFunc(f.durable, func(path string, _ *inode) bool { return filepath.Dir(path) == dir })
		for path, node := range f.files {
			if filepath.Dir(path) == dir {
				f.durable[path] = node
			}
		}
		return nil
	}, nil)
}

type file struct {
	fs   *FS
	node *inode
}

func (h file) ReadAt(p []byte, offset int64) (n int, err error) {
	err = h.fs.read(func() error {
		if n = copy(p, h.node.data[min(int(offset), len(h.node.data)):]); n < len(p) {
			return io.EOF
		}
		return nil
	})
	return n, err
}

func (h file) WriteAt(p []byte, offset int64) (n int, err error) {
	write := func(p []byte) {
		h.resize(max(len(h.node.data), int(offset)+len(p)))
		n = copy(h.node.data[offset:], p)
	}
	torn := func() { write(p[:len(p)/2]) }
	err = h.fs.step(func() error {
		if h.fs.full {
			torn()
			return syscall.ENOSPC
		}
		write(p)
		return nil
	}, torn)
	return n, err
}

func (h file) resize(size int) {
	kept := min(size, len(h.node.data))
	h.node.data = append(h.node.data[:kept], make([]byte, size-kept)...)
}

func (h file) Truncate(size int64) error {
	return h.fs.step(func() error { h.resize(int(size)); return nil }, nil)
}

func (h file) Sync() error {
	return h.fs.step(func() error { h.node.synced = slices.Clone(h.node.data); return nil }, nil)
}

func (file) Close() error { return nil }
