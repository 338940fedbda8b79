package devserver

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"unsafe"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"
)

// chdbHostVariable holds the library's path in a child that is to be a ClickHouse server.
const chdbHostVariable = "DOWNSPOUT_DEV_CHDB_LIBRARY"

// Any program that imports this package can be its own ClickHouse child, so tests need no second binary.
func init() {
	if library := os.Getenv(chdbHostVariable); library != "" {
		fmt.Fprintln(os.Stderr, hostChDB(library, os.Args[1:]))
		os.Exit(1)
	}
}

// hostChDB returns only if the server fails.
func hostChDB(library string, args []string) error {
	handle, err := purego.Dlopen(library, purego.RTLD_NOW|purego.RTLD_GLOBAL)
	if err != nil {
		return err
	}
	if runtime.GOOS == "linux" {
		if err := survivePeers(library, handle); err != nil {
			return err
		}
	}
	var query func(argc int32, argv **byte) uintptr
	var resultError func(result uintptr) string
	purego.RegisterLibFunc(&query, handle, "chdb_query_cmdline")
	purego.RegisterLibFunc(&resultError, handle, "chdb_result_error")

	var argv []*byte
	for _, arg := range append([]string{"clickhouse"}, args...) {
		argv = append(argv, &append([]byte(arg), 0)[0])
	}
	return fmt.Errorf("clickhouse stopped: %s", resultError(query(int32(len(argv)), &append(argv, nil)[0])))
}

// survivePeers makes the server outlive a refused login, garbage or a reset on its TCP port. Each ends a
// connection's thread with an exception, which the stand-alone server logs. The embedded one hands it to its
// KillingErrorHandler, and has no setting for that. So the class is found by its type name in this process's
// copy of the library, and its three exception methods are replaced by a function that does nothing.
func survivePeers(library string, handle uintptr) error {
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
	harmless, errHarmless := purego.Dlsym(purego.RTLD_DEFAULT, "getpid")
	if err := errors.Join(err, errHarmless); err != nil {
		return err
	}
	base := loaded - uintptr(symbols[slices.IndexFunc(symbols, func(s elf.Symbol) bool { return s.Name == landmark })].Value)
	memory := func(address, size uintptr) []byte { return unsafe.Slice(*(**byte)(unsafe.Pointer(&address)), size) }
	find := func(name string, content []byte) uintptr {
		section := file.Section(name)
		start := base + uintptr(section.Addr)
		at := bytes.Index(memory(start, uintptr(section.Size)), content)
		if at < 0 {
			err = errors.New("this build of chDB has no KillingErrorHandler")
		}
		return start + uintptr(at)
	}
	pointer := func(to uintptr) []byte { return binary.NativeEndian.AppendUint64(nil, uint64(to)) }

	// A type's description points to its name from its second word. Its method table follows a pointer to
	// the description, and starts with two destructors.
	const word = 8
	description := find(".data.rel.ro", pointer(find(".rodata", []byte("19KillingErrorHandler\x00")))) - word
	methods := find(".data.rel.ro", pointer(description)) + 3*word
	if err != nil {
		return err
	}
	page := methods &^ uintptr(os.Getpagesize()-1)
	if err := unix.Mprotect(memory(page, methods+3*word-page), unix.PROT_READ|unix.PROT_WRITE); err != nil {
		return err
	}
	copy(memory(methods, 3*word), bytes.Repeat(pointer(harmless), 3))
	return nil
}
