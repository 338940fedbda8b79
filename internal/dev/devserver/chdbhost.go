package devserver

import (
	"fmt"
	"os"
	"runtime"

	"github.com/ebitengine/purego"
)

// chdbHostVariable holds the library's path in a child that is to be a ClickHouse server.
const chdbHostVariable = "DOWNSPOUT_DEV_CHDB_LIBRARY"

// chdbReplicaVariable is set in a child that is to write to replicated tables.
const chdbReplicaVariable = "DOWNSPOUT_DEV_CHDB_REPLICA"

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
		if err := adapt(library, handle); err != nil {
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
