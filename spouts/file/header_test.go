package file_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/downspout-go/downspout/bolts/parse"
	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/topologytest"
)

// The new log has the columns the other way round, so a row that is read under the wrong header shows.
func TestAHeaderFollowsItsFile(t *testing.T) {
	const old, next = "host,path\nold,/1\nold,/2\nold,/3\n", "path,host\n/5,new\n"
	for name, move := range map[string]func(f *folder){
		"renamed":    func(f *folder) { f.rename("a.csv", "a.csv.1") },
		"copied":     func(f *folder) { f.copyTruncate("a.csv", "a.csv.1") },
		"compressed": func(f *folder) { f.rename("a.csv", "a.csv.1"); f.compress("a.csv.1") },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFolder(t)
			f.sink.Demand = topology.Demand{}.With("host")
			drain := func() {
				topo := topology.New("files")
				topo.Spout("logs", f.spout(true, "a.csv*"))
				topo.Bolt("parse", &parse.Bolt{Format: []string{"csv"}}).From("logs")
				topo.Bolt("sink", f.sink).From("parse")
				f.must(topologytest.Start(t, topo, engine.Options{State: f.state, Drain: true}).Wait())
			}
			f.add("a.csv", old)
			drain()
			f.add("a.csv", "old,/4\n")
			move(f)
			f.add("a.csv", next)
			drain()
			hosts := slices.Sorted(slices.Values(f.sink.Strings("host")))
			if got := strings.Join(hosts, " "); got != "new old old old old" {
				t.Errorf("the hosts are %s", got)
			}

			// A server that wrote its header at its start writes none into the next file.
			f.copyTruncate("a.csv", "a.csv.2")
			f.add("a.csv", "/6,last\n")
			drain()
			contains(t, f.sink.Strings("host"), "last")
		})
	}
}
