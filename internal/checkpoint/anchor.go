package checkpoint

import (
	"errors"
	"io"
	"io/fs"
	"iter"
	"maps"
	"math"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/downspout-go/downspout/internal/disk"
)

// IdentityName is the file, at the top of a state, in which the service keeps who the pipeline is.
const IdentityName = "identity"

// An Anchor is the blobs of a local directory. It holds the files open, so that they can be read and put back if
// someone deletes the directory. Other processes drop dead letters, so those count as deleted only with their folder.
type Anchor struct {
	Blobs
	root string

	// changing is held for writing while files are put back, so that no old one replaces a newer.
	changing sync.RWMutex
	mu       sync.Mutex
	held     map[string]*os.File
	dropped  []string // the dead letters that were missing at the last look
}

// NewAnchor holds what the directory has now, and whatever is put there through it.
func NewAnchor(root string) (*Anchor, error) {
	a := &Anchor{Blobs: dir{disk.OS, root}, root: root, held: map[string]*os.File{}}
	records, err := a.List(recordsFolder)
	if err != nil {
		return nil, err
	}
	a.hold(manifestName)
	a.hold(IdentityName)
	a.followLetters()
	for _, record := range records {
		a.hold(recordsFolder + "/" + record.Name)
	}
	return a, nil
}

// maxAnchored leaves file descriptors for everything else. A long outage of a sink can make more records.
var maxAnchored = func() int {
	var limit syscall.Rlimit
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) // Without it, nothing is held.
	return int(min(limit.Cur/4, 1<<16))
}()

// hold opens the file that now has a name, and lets go of the one that had it.
func (a *Anchor) hold(name string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	old := a.held[name]
	if old == nil && len(a.held) >= maxAnchored && name != manifestName {
		return
	}
	if file, err := os.Open(filepath.Join(a.root, name)); err == nil {
		_ = old.Close()
		a.held[name] = file
	}
}

// Put implements Blobs.
func (a *Anchor) Put(name string, parts iter.Seq[[]byte]) error {
	a.changing.RLock()
	defer a.changing.RUnlock()
	err := a.Blobs.Put(name, parts)
	if err == nil && (name == manifestName || strings.HasPrefix(name, recordsFolder+"/")) {
		a.hold(name)
	}
	if err == nil && isLetters(name) {
		a.hold(name)
		if a.file(lettersFolder) == nil {
			a.hold(lettersFolder)
		}
	}
	return err
}

func isLetters(name string) bool { return strings.HasPrefix(name, lettersFolder+"/") }

func (a *Anchor) file(name string) *os.File {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.held[name]
}

// isCurrent reports whether the file that is held under a name still has it.
func (a *Anchor) isCurrent(name string) bool {
	held, _ := a.file(name).Stat()
	present, _ := os.Lstat(filepath.Join(a.root, name))
	return os.SameFile(held, present)
}

func (a *Anchor) lostLetters() bool {
	return a.file(lettersFolder) != nil && !a.isCurrent(lettersFolder)
}

// followLetters takes hold of the dead letters that others have rewritten, and lets go of those that they have dropped.
// That waits for a second look, since deleting the folder begins in the same way.
func (a *Anchor) followLetters() {
	if a.file(lettersFolder) == nil {
		a.hold(lettersFolder)
	}
	letters, _ := a.List(lettersFolder) // The next look tries again.
	for _, file := range letters {
		if name := lettersFolder + "/" + file.Name; path.Ext(name) == "" && !a.isCurrent(name) {
			a.hold(name)
		}
	}
	var dropped []string
	for name := range a.missing() {
		if slices.Contains(a.dropped, name) {
			a.letGo(name)
		} else if isLetters(name) {
			dropped = append(dropped, name)
		}
	}
	a.dropped = dropped
}

func (a *Anchor) letGo(name string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	_ = a.held[name].Close()
	delete(a.held, name)
}

// Get implements Blobs.
func (a *Anchor) Get(name string, offset int64, size int) ([]byte, error) {
	data, err := a.Blobs.Get(name, offset, size)
	if !errors.Is(err, fs.ErrNotExist) {
		return data, err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if file := a.held[name]; file != nil {
		return readHeld(file, offset, size)
	}
	return data, err
}

func readHeld(file *os.File, offset int64, size int) ([]byte, error) {
	if size == Whole {
		size = math.MaxInt
	}
	return io.ReadAll(io.NewSectionReader(file, offset, int64(size)))
}

// Delete implements Blobs.
func (a *Anchor) Delete(name string) error {
	a.changing.RLock()
	defer a.changing.RUnlock()
	a.letGo(name)
	return a.Blobs.Delete(name)
}

// SeemsWhole is a quick look. Call it now and then: it also takes hold of the newest identity and dead letters, which
// others write.
func (a *Anchor) SeemsWhole() bool {
	a.changing.Lock()
	defer a.changing.Unlock()
	a.hold(IdentityName)
	if a.lostLetters() {
		return false
	}
	a.followLetters()
	_, err := os.Lstat(filepath.Join(a.root, manifestName))
	return err == nil
}

// PutBack writes the files again that someone else has deleted, and returns how many those were.
func (a *Anchor) PutBack() (count int, err error) {
	a.changing.Lock()
	defer a.changing.Unlock()
	missing, lostLetters := a.missing(), a.lostLetters()
	maps.DeleteFunc(missing, func(name string, _ *os.File) bool { return name == lettersFolder || isLetters(name) && !lostLetters })
	// In reverse order the manifest comes after the records that it refers to.
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(missing))) {
		data, err := readHeld(missing[name], 0, Whole)
		if err == nil {
			err = a.Blobs.Put(name, Parts(data))
		}
		if err != nil {
			return count, err
		}
		a.hold(name)
		count++
	}
	if lostLetters {
		a.letGo(lettersFolder)
		a.hold(lettersFolder)
	}
	return count, nil
}

func (a *Anchor) missing() map[string]*os.File {
	a.mu.Lock()
	missing := maps.Clone(a.held)
	a.mu.Unlock()
	maps.DeleteFunc(missing, func(name string, _ *os.File) bool {
		_, err := os.Lstat(filepath.Join(a.root, name))
		return !errors.Is(err, fs.ErrNotExist)
	})
	return missing
}

// Close lets go of the files.
func (a *Anchor) Close() {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, file := range a.held {
		_ = file.Close()
	}
	clear(a.held)
}
