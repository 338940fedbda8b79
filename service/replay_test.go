package service_test

import (
	"fmt"
	"os"
	"testing"
)

// replayConfig's arguments are what shape makes of the address, any further bolt, and the input and type of cast.
const replayConfig = `spouts:
  logs: {type: file, paths: access.log}
bolts:
  parse: {type: parse, input: logs, format: json, fields: [peer, age]}
  shape: {type: transform, input: parse, fields: [{name: peer, expr: %q}]}
  %s
  cast: {type: transform, input: %s, fields: [{name: age, type: %s}]}
sinks:
  out: {type: jsonl, input: cast, fields: [peer, age], path: out.jsonl}
`

func TestAReplayDoesNotGoRoundAMaskUnasked(t *testing.T) {
	const twoEvents = `[{"peer":"192.0.2.1","age":"1"},{"peer":"192.0.2.2","age":"old"}]` + "\n"
	const stored = `{"peer":"192.0.2.1","age":1}` + "\n"
	inProject(t, fmt.Sprintf(replayConfig, "lower(peer)", "", "shape", "int"), twoEvents)
	downspout(t, 0, "run")
	expectFile(t, "out.jsonl", stored)

	// The letter cannot start from its message, whose other event is stored, and so it cannot pass shape again.
	write := func(config string) { must(t, os.WriteFile("downspout.yaml", []byte(config), 0o600)) }
	write(fmt.Sprintf(replayConfig, "mask_ip(peer)", "", "shape", "string"))
	downspout(t, 0, "dlq replay")
	expectFile(t, "out.jsonl", stored)
	letters, _ := downspout(t, 0, "dlq list")
	expectContains(t, letters, "have changed")

	const mask = "mask: {type: transform, input: shape, fields: [{name: peer, expr: mask_ip(peer)}]}"
	write(fmt.Sprintf(replayConfig, "mask_ip(peer)", mask, "mask", "string"))
	downspout(t, 0, "dlq replay")
	expectFile(t, "out.jsonl", stored+`{"peer":"192.0.2.0","age":"old"}`+"\n")
}
