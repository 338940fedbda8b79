package file_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/spouts/file"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/topologytest"
)

// A folder is logs, and the state and the sink that outlast the runs over them.
type folder struct {
	t          testing.TB
	dir, state string
	sink       *topologytest.Collector
	run        *topologytest.Running // the latest
}

func newFolder(t testing.TB) *folder {
	return &folder{t: t, dir: t.TempDir(), state: t.TempDir(), sink: &topologytest.Collector{Demand: topology.Demand{Facts: true}}}
}

func (f *folder) path(name string) string {
	if name == "-" {
		return name
	}
	return filepath.Join(f.dir, name)
}

func (f *folder) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *folder) add(name, text string) {
	log, err := os.OpenFile(f.path(name), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	f.must(err)
	_, err = log.WriteString(text)
	f.must(err)
	f.must(log.Close())
}

func (f *folder) content(name string) string {
	text, err := os.ReadFile(f.path(name))
	f.must(err)
	return string(text)
}

func (f *folder) rename(from, to string) { f.must(os.Rename(f.path(from), f.path(to))) }

func (f *folder) compress(name string) {
	f.add(name+".gz", gzipped(f.content(name)))
	f.must(os.Remove(f.path(name)))
}

func (f *folder) copyTruncate(from, to string) {
	f.add(to, f.content(from))
	f.must(os.Truncate(f.path(from), 0))
}

func (f *folder) age(name string, by time.Duration) {
	f.must(os.Chtimes(f.path(name), time.Time{}, time.Now().Add(-by)))
}

func (f *folder) spout(follow bool, patterns ...string) *file.Spout {
	spout := &file.Spout{Follow: follow}
	for _, pattern := range patterns {
		spout.Paths = append(spout.Paths, f.path(pattern))
	}
	return spout
}

func (f *folder) start(spout topology.Spout, options engine.Options) *topologytest.Running {
	topo := topology.New("files")
	topo.Spout("logs", spout)
	topo.Bolt("sink", f.sink).From("logs")
	options.State = f.state
	f.run = topologytest.Start(f.t, topo, options)
	return f.run
}

func (f *folder) load(patterns ...string) *topologytest.Running {
	f.t.Helper()
	run := f.start(f.spout(false, patterns...), engine.Options{})
	f.must(run.Wait())
	return run
}

func (f *folder) follow(pattern string) *topologytest.Running {
	return f.start(f.spout(true, pattern), engine.Options{})
}

// drain reads what a follower would, and stops.
func (f *folder) drain(pattern string) *topologytest.Running {
	f.t.Helper()
	f.must(f.start(f.spout(true, pattern), engine.Options{Drain: true}).Wait())
	return f.run
}

// expect compares all that has been delivered with the lines of the texts, in any order.
func (f *folder) expect(texts ...string) {
	f.t.Helper()
	want := slices.Sorted(strings.SplitSeq(strings.TrimSuffix(strings.Join(texts, ""), "\n"), "\n"))
	got := slices.Sorted(slices.Values(f.sink.Strings("_raw")))
	if !slices.Equal(got, want) {
		same := 0
		for same < min(len(got), len(want)) && got[same] == want[same] {
			same++
		}
		f.t.Fatalf("got %d lines, want %d; they part at\ngot  %.100q\nwant %.100q",
			len(got), len(want), got[same:min(same+3, len(got))], want[same:min(same+3, len(want))])
	}
}

// await is expect, once as many lines have come.
func (f *folder) await(texts ...string) {
	f.t.Helper()
	lines := strings.Count(strings.Join(texts, ""), "\n")
	eventually(func() bool { return f.sink.Len() >= lines })
	f.expect(texts...)
}

func eventually(holds func() bool) {
	for deadline := time.Now().Add(time.Minute); !holds() && time.Now().Before(deadline); {
		time.Sleep(5 * time.Millisecond)
	}
}

func contains(t testing.TB, got any, want string) {
	t.Helper()
	if text := fmt.Sprint(got); !strings.Contains(text, want) {
		t.Errorf("%q is not in: %s", want, text)
	}
}

func numbered(label string, count int) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, "%s line %d, of a usual length for a test\n", label, i)
	}
	return text.String()
}

func gzipped(text string) string {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return packed.String()
}
