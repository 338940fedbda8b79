package devserver

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"os"
	"slices"
	"unsafe"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"
)

// adapt changes this process's copy of the library, where the embedded engine differs from the stand-alone
// server and has no setting for it.
func adapt(library string, handle uintptr) error {
	file, err := elf.Open(library)
	if err != nil {
		return err
	}
	defer file.Close()
	symbols, err := file.DynamicSymbols()
	if err != nil {
		return err
	}
	const landmark = "chdb_query_cmdline"
	loaded, err := purego.Dlsym(handle, landmark)
	if err != nil {
		return err
	}
	symbol := symbols[slices.IndexFunc(symbols, func(s elf.Symbol) bool { return s.Name == landmark })]
	engine := &image{file: file, base: loaded - uintptr(symbol.Value)}
	if err := engine.survivePeers(); err != nil || os.Getenv(chdbReplicaVariable) == "" {
		return err
	}
	return engine.allowReplicas()
}

// An image is the library as it is loaded.
type image struct {
	file *elf.File
	base uintptr
	err  error // of the first search that failed
}

// survivePeers makes the server outlive a refused login, garbage or a reset on its TCP port. Each ends a
// connection's thread with an exception, which the stand-alone server logs. The embedded one hands it to its
// KillingErrorHandler. So that class is found by its type name, and its three exception methods are replaced
// by a function that does nothing.
func (i *image) survivePeers() error {
	harmless, err := purego.Dlsym(purego.RTLD_DEFAULT, "getpid")
	if err != nil {
		return err
	}
	pointer := func(to uintptr) []byte { return binary.NativeEndian.AppendUint64(nil, uint64(to)) }

	// A type's description points to its name from its second word. Its method table follows a pointer to
	// the description, and starts with two destructors.
	const word = 8
	name := i.find(".rodata", []byte("19KillingErrorHandler\x00"))
	description := i.find(".data.rel.ro", pointer(name)) - word
	methods := i.find(".data.rel.ro", pointer(description)) + 3*word
	return i.write(methods, bytes.Repeat(pointer(harmless), 3), unix.PROT_READ)
}

// allowReplicas lets replicated tables leave read-only mode. The embedded engine has no port on which other
// replicas fetch parts, and getInterserverIOAddress throws for that. Its two x86-64 jumps to the throw are
// removed. Tokens are then shared through Keeper, but a part still cannot be fetched.
func (i *image) allowReplicas() error {
	const testHost, testPort = "\x48\x85\xc0", "\x41\x0f\xb7\x86\x68\x01\x00\x00\x66\x85\xc0"
	const nothing = "\x90\x90"
	at := i.find(".text", []byte(testHost+"\x74\x54"+testPort+"\x74\x47"))
	return i.write(at, []byte(testHost+nothing+testPort+nothing), unix.PROT_READ|unix.PROT_EXEC)
}

func (i *image) find(sectionName string, content []byte) uintptr {
	section := i.file.Section(sectionName)
	start := i.base + uintptr(section.Addr)
	at := bytes.Index(memory(start, uintptr(section.Size)), content)
	if at < 0 && i.err == nil {
		i.err = fmt.Errorf("this build of chDB does not have %q in %s", content, sectionName)
	}
	return start + uintptr(at)
}

// write changes memory that has the given protection, unless a search has failed.
func (i *image) write(at uintptr, content []byte, protection int) error {
	if i.err != nil {
		return i.err
	}
	page := at &^ uintptr(os.Getpagesize()-1)
	size := uintptr(len(content))
	if err := unix.Mprotect(memory(page, at+size-page), protection|unix.PROT_WRITE); err != nil {
		return err
	}
	copy(memory(at, size), content)
	return nil
}

func memory(address, size uintptr) []byte {
	return unsafe.Slice(*(**byte)(unsafe.Pointer(&address)), size)
}
