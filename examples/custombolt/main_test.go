package main

import (
	"strings"
	"testing"
)

func TestOutput(t *testing.T) {
	t.Chdir("../..")
	var out, errs strings.Builder
	status := newService().Execute(t.Context(), strings.Fields("run -c examples/custombolt/downspout.yaml --dry-run"), &out, &errs)
	const want = `{"section":"/docs/bolts","status":200}
{"section":"/shop/pipes","status":200}
{"section":"/missing","status":404}
`
	if status != 0 || out.String() != want {
		t.Errorf("status %d, output:\n%s%s", status, &out, &errs)
	}
}
