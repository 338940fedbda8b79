package service_test

import (
	"testing"

	"github.com/downspout-go/downspout/internal/dev/servertest"
)

func TestMain(m *testing.M) { servertest.Main(m) }
