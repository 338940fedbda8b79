package service_test

import (
	"os"
	"testing"

	"github.com/downspout-go/downspout/internal/dev/servertest"
)

// listenVariable keeps the tests' services off the default port, which may be someone else's.
const listenVariable = "DOWNSPOUT_HTTP_LISTEN"

func TestMain(m *testing.M) {
	_ = os.Setenv(listenVariable, "127.0.0.1:0") // It fails only for a malformed name.
	servertest.Main(m)
}
