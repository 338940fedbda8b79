package service_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/downspout-go/downspout/internal/dev/redistest"
	"github.com/downspout-go/downspout/internal/dev/servertest"
	"github.com/downspout-go/downspout/service"
	"github.com/downspout-go/downspout/sinks/jsonl"
	"github.com/downspout-go/downspout/topology"
)

// unnamedConfig has no name. Its arguments are the top-level keys, the spout's options and the sink's file.
const unnamedConfig = `http: none
%s
spouts:
  edge: {%s}
sinks:
  out: {type: jsonl, input: edge, fields: [_raw], path: %s, batch: {interval: 20ms}}
`

func streamSpout(r *redistest.Redis) string {
	return "type: redis_stream, streams: logs, url: '" + string(r.URL) + "'"
}

func addEntries(r *redistest.Redis, lines ...string) {
	for _, line := range lines {
		r.Must("xadd", "logs", "*", "line", line)
	}
}

func rawRows(lines ...string) (rows string) {
	for _, line := range lines {
		rows += `{"_raw":"` + line + `"}` + "\n"
	}
	return rows
}

func groupsOf(t *testing.T, r *redistest.Redis) (names []string) {
	t.Helper()
	groups, err := r.XInfoGroups(t.Context(), "logs").Result()
	must(t, err)
	for _, group := range groups {
		names = append(names, group.Name)
	}
	return names
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestUnrelatedPipelinesWithNoNameEachGetTheWholeStream(t *testing.T) {
	r := redistest.Single(t)
	inFolder(t,
		"a/downspout.yaml", fmt.Sprintf(unnamedConfig, "state: a/state", streamSpout(r), "a.jsonl"),
		"b/downspout.yaml", fmt.Sprintf(unnamedConfig, "state: b/state", streamSpout(r), "b.jsonl"))
	addEntries(r, "1", "2")
	downspout(t, 0, "run --drain -c a/downspout.yaml")
	downspout(t, 0, "run --drain -c b/downspout.yaml")
	expectFile(t, "a.jsonl", rawRows("1", "2"))
	expectFile(t, "b.jsonl", rawRows("1", "2"))
}

func TestAPipelineKeepsItsGroupWhenItsFileIsRenamedItsStateLostOrItsSinkMoved(t *testing.T) {
	r := redistest.Single(t)
	inFolder(t, "downspout.yaml", fmt.Sprintf(unnamedConfig, "", streamSpout(r), "out.jsonl"))
	downspout(t, 1, "run --drain --set sinks.out.path=misspelt/out.jsonl") // A failed start settles nothing.
	addEntries(r, "1")
	downspout(t, 0, "run --drain")

	must(t, os.Rename("downspout.yaml", "logs.yaml"))
	addEntries(r, "2")
	downspout(t, 0, "run --drain -c logs.yaml")

	must(t, os.RemoveAll("state"))
	addEntries(r, "3")
	_, log := downspout(t, 0, "run --drain -c logs.yaml")
	expectFile(t, "out.jsonl", rawRows("1", "2", "3"))
	if strings.Contains(log, "add the line") {
		t.Errorf("the config alone gives the name, and yet:\n%s", log)
	}

	addEntries(r, "4")
	_, log = downspout(t, 0, "run --drain -c logs.yaml --set sinks.out.path=moved.jsonl")
	expectFile(t, "moved.jsonl", rawRows("4"))
	expectContains(t, log, "add the line `name: downspout-")
}

func TestStateOfTheFirstReleaseKeepsTheGroupOfItsFilesName(t *testing.T) {
	for _, state := range []string{"state", "file://state"} {
		t.Run(state, func(t *testing.T) {
			r := redistest.Single(t)
			inFolder(t, "edge.yaml", fmt.Sprintf(unnamedConfig, "state: "+state, streamSpout(r), "out.jsonl"))
			addEntries(r, "1")
			downspout(t, 0, "run --drain -c edge.yaml --set name=edge")
			must(t, os.Remove("state/identity")) // That release left the same state, but for this file.

			addEntries(r, "2")
			said, _ := downspout(t, 0, "check -c edge.yaml")
			expectContains(t, said, `group "edge" would go on`, "add the line `name: edge`")
			downspout(t, 0, "run --drain -c edge.yaml")
			must(t, os.Rename("edge.yaml", "logs.yaml"))
			addEntries(r, "3")
			downspout(t, 0, "run --drain -c logs.yaml")
			expectFile(t, "out.jsonl", rawRows("1", "2", "3"))
			if groups := groupsOf(t, r); !slices.Equal(groups, []string{"edge"}) {
				t.Errorf("the groups are %v", groups)
			}
		})
	}
}

func TestStrangersWithSharedStateDoNotStandByForEachOther(t *testing.T) {
	for _, name := range []string{"", "name: access-logs\n"} {
		t.Run(name, func(t *testing.T) {
			r := redistest.Single(t)
			config := func(channel, file string) string {
				spout := "type: redis_pubsub, channels: " + channel + ", url: '" + string(r.URL) + "'"
				return fmt.Sprintf(unnamedConfig, name+"state: file://state-"+channel, spout, file)
			}
			// The third writes where the second does, from another channel.
			inFolder(t, "a/downspout.yaml", config("a", "a.jsonl"), "b/downspout.yaml", config("b", "out.jsonl"),
				"c/downspout.yaml", config("c", "out.jsonl"))
			for _, channel := range []string{"a", "b", "c"} {
				s := start(t, service.New(), "-c", channel+"/downspout.yaml")
				s.awaitLog("msg=running", 1)
				r.Must("publish", channel, channel)
			}
			s := start(t, service.New(), "-c", "a/downspout.yaml")
			s.awaitLog("standing by", 1)
			s.awaitRows(`"_raw"`, 2)
			s.await(`"a"`, 1, func() string { return textOf(t, "a.jsonl") })
		})
	}
}

func TestStateThatIsDeletedUnderARunningServiceIsPutBack(t *testing.T) {
	r := redistest.Single(t)
	inFolder(t, "downspout.yaml", `http: none
spouts:
  edge: {type: redis_pubsub, channels: logs, url: '`+string(r.URL)+`'}
bolts:
  parse: {type: parse, input: edge, format: json}
  once: {type: dedupe, input: parse, by: id, within: 1h}
sinks:
  out: {type: jsonl, input: once, fields: [id], path: out.jsonl, batch: {interval: 20ms}}
`)
	publish := func(ids ...string) {
		for _, id := range ids {
			r.Must("publish", "logs", `{"time":"2026-03-10T08:00:00Z","id":"`+id+`"}`)
		}
	}
	s := start(t, service.New())
	s.awaitLog("msg=running", 1)
	letters := func() string { list, _ := downspout(t, 0, "dlq list"); return list }
	r.Must("publish", "logs", "a bad line")
	publish("a")
	s.awaitRows("id", 1)
	s.await(`"raw":"a bad line"`, 1, letters)
	identity := textOf(t, "state/identity")

	servertest.Eventually(t, func() error { return os.RemoveAll("state") })
	publish("b")
	s.awaitRows("id", 2)
	servertest.Eventually(t, func() error { _, err := os.Stat("state/identity"); return err })
	_, refused := downspout(t, 1, "run")
	expectContains(t, refused, "in use by another process")
	s.await(`"raw":"a bad line"`, 1, letters)
	downspout(t, 0, "dlq drop") // That is no deletion to be undone.
	s.stop()
	expectContains(t, s.log.String(), "the state was deleted")
	if left := letters(); left != "" {
		t.Errorf("dropped letters are back: %s", left)
	}

	s = start(t, service.New())
	s.awaitLog("msg=running", 1)
	publish("a", "b", "c")
	s.awaitRows(`"c"`, 1)
	s.stop()
	expectFile(t, "out.jsonl", `{"id":"a"}`+"\n"+`{"id":"b"}`+"\n"+`{"id":"c"}`+"\n")
	expectFile(t, "state/identity", identity)
	if strings.Contains(s.log.String(), "damaged") {
		t.Error(s.log.String())
	}
}

func TestAStandbyTakesOverAfterTheSharedStateWasDeleted(t *testing.T) {
	r := redistest.Single(t)
	inFolder(t, "downspout.yaml", fmt.Sprintf(unnamedConfig, "state: file://shared", streamSpout(r), "out.jsonl"))
	addEntries(r, "1")
	owner := start(t, service.New())
	owner.awaitRows("_raw", 1)
	standby := start(t, service.New())
	standby.awaitLog("standing by", 1)

	servertest.Eventually(t, func() error { return os.RemoveAll("shared") })
	addEntries(r, "2")
	owner.awaitRows("_raw", 2)
	owner.stop()
	addEntries(r, "3")
	standby.awaitLog("msg=running", 1)
	standby.awaitRows("_raw", 3)
	standby.stop()
	expectContains(t, owner.log.String(), "the shared state was deleted")

	addEntries(r, "4")
	downspout(t, 0, "run --drain")
	expectFile(t, "out.jsonl", rawRows("1", "2", "3", "4"))
}

// A farSink writes to a file, and says that this is one place for all machines.
type farSink struct{ jsonl.Sink }

func (*farSink) Destination() string { return "far away" }

func TestACopyUnderAnotherNameStandsBy(t *testing.T) {
	for _, state := range []string{"state", "file://state"} {
		t.Run(state, func(t *testing.T) {
			r := redistest.Single(t)
			spout := "type: redis_pubsub, channels: logs, url: '" + string(r.URL) + "'"
			inFolder(t, "downspout.yaml", fmt.Sprintf(unnamedConfig, "", spout, "out.jsonl"))
			program := service.New()
			program.RegisterSink("far", func() topology.Bolt { return new(farSink) })
			startAs := func(name string) *served {
				return start(t, program, "--set", "sinks.out.type=far", "--set", "name="+name, "--set", "state="+state+name)
			}
			first := startAs("first")
			first.awaitLog("msg=subscribed", 1)
			first.awaitLog("msg=running", 1)
			second := startAs("second")
			second.awaitLog("standing by", 1)
			r.Must("publish", "logs", "once")
			first.awaitRows("once", 1)
			second.stop()
			first.stop()
			expectFile(t, "out.jsonl", rawRows("once"))
		})
	}
}
