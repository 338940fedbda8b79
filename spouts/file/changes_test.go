package file_test

import (
	"context"
	"errors"
	"fmt"
	"io"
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

func sample(t *testing.T, name string) string {
	content, err := os.ReadFile(filepath.Join("testdata", name))
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func (f *folder) remove(name string) { f.must(os.Remove(f.path(name))) }

// replace does what sed -i does: it writes a new file, and renames it over the old one.
func (f *folder) replace(name, text string) {
	f.add("temporary", text)
	f.rename("temporary", name)
}

func (f *folder) stateSize() int64 {
	info, err := os.Stat(filepath.Join(f.state, "checkpoint"))
	f.must(err)
	return info.Size()
}

func (f *folder) expectGaps(run *topologytest.Running, want int64) {
	f.t.Helper()
	if got := run.Meter("logs", "gaps_total"); got != want {
		f.t.Errorf("%d gaps, want %d:\n%s", got, want, run.Logs())
	}
}

var otherSuffixes = []string{".xz", ".zst", ".bz2"}

func TestRotatedAndCompressedWhileStopped(t *testing.T) {
	for _, suffix := range otherSuffixes {
		t.Run(suffix, func(t *testing.T) {
			f := newFolder(t)
			f.add("access.log", numbered("a", 10))
			f.drain("access.log")
			f.add("access.log.1"+suffix, sample(t, "a.log"+suffix))
			f.replace("access.log", "BZh9 is text\n")
			f.expectGaps(f.drain("access.log"), 0)
			f.expect(numbered("a", 30), "BZh9 is text\n")
		})
	}
}

func TestACompressedFileThatIsCutAnywhereGivesNoLines(t *testing.T) {
	for _, suffix := range otherSuffixes {
		f := newFolder(t)
		whole := sample(t, "a.log"+suffix)
		for size := 10; size < len(whole); size++ {
			f.add(fmt.Sprint(size), whole[:size])
		}
		err := f.start(f.spout(false, "*"), engine.Options{}).Wait()
		if got := strings.Count(fmt.Sprint(err), "data is damaged or cut short"); got != len(whole)-10 || f.sink.Len() > 0 {
			t.Errorf("%s: %d of %d were reported, and %d lines read", suffix, got, len(whole)-10, f.sink.Len())
		}
	}
}

func TestALogThatWasRenamedInItsFolderWhileStoppedIsFound(t *testing.T) {
	f := newFolder(t)
	f.add("access.log", "one\n")
	f.drain("access.log")
	f.add("access.log", "two\n")
	f.rename("access.log", "old-access")
	f.add("access.log", "three\n")
	f.expectGaps(f.drain("access.log"), 0)
	f.expect("one\ntwo\nthree\n")

	f.add("access.log", "no longer asked for\n")
	f.add("other.log", "four\n")
	f.expectGaps(f.drain("other.log"), 0)
	f.expect("one\ntwo\nthree\nfour\n")
}

func TestALogThatCannotBeFoundIsAGapOnce(t *testing.T) {
	for name, lose := range map[string]func(f *folder){
		"deleted": func(f *folder) { f.remove("access.log") },
		"emptied": func(f *folder) { f.must(os.Truncate(f.path("access.log"), 0)) },
		"moved":   func(f *folder) { f.must(os.Rename(f.path("access.log"), filepath.Join(f.t.TempDir(), "a"))) },
	} {
		for _, quiet := range []time.Duration{0, 2 * time.Hour} {
			t.Run(fmt.Sprint(name, " after ", quiet), func(t *testing.T) {
				f := newFolder(t)
				f.add("access.log", "one\n")
				f.age("access.log", quiet)
				f.drain("access.log")
				f.add("access.log", "lost\n")
				lose(f)
				f.add("access.log", "two\n")
				run := f.drain("access.log")
				f.expectGaps(run, 1)
				contains(t, run.Logs(), f.path("access.log"))
				f.expectGaps(f.drain("access.log"), 0)
				f.expect("one\ntwo\n")
			})
		}
	}
}

// A stepper calls the spout's Next itself, and counts the calls that gave no lines.
type stepper struct {
	*file.Spout
	topology.Reader
	idle  int
	after func() // the first call
}

func (s *stepper) Open(ctx context.Context, task *topology.Task) (_ topology.Reader, err error) {
	s.Reader, err = s.Spout.Open(ctx, task)
	return s, err
}

func (s *stepper) Next(ctx context.Context, out topology.SpoutOutput) error {
	err := s.Reader.Next(ctx, out)
	if out.Frame(topology.Default).Len() == 0 {
		s.idle++
	}
	if s.after != nil {
		s.after()
		s.after = nil
	}
	return err
}

func (s *stepper) Close() error { return s.Reader.(io.Closer).Close() }

func TestFilesThatAreDeletedBeforeTheirTurnAreReadOrReported(t *testing.T) {
	const files, held = 510, 500
	f := newFolder(t)
	var texts []string
	for i := range files {
		texts = append(texts, numbered(fmt.Sprint(i), 1))
		f.add(fmt.Sprintf("%03d.log", i), texts[i])
	}
	run := f.start(&stepper{Spout: f.spout(true, "*.log"), after: func() { _ = os.RemoveAll(f.dir) }}, engine.Options{Drain: true})
	f.must(run.Wait())
	f.expect(texts[:held]...)
	f.expectGaps(run, files-held)
}

func TestARestartPassesOverReadFilesAtOnce(t *testing.T) {
	f := newFolder(t)
	for i := range 1500 {
		f.add(fmt.Sprint(i, ".log"), numbered(fmt.Sprint(i), 1))
	}
	f.drain("*.log")
	// Only a reader that looked into this file again could notice.
	info, err := os.Stat(f.path("7.log"))
	f.must(err)
	f.must(os.WriteFile(f.path("7.log"), []byte(numbered("x", 1)), 0o600))
	f.must(os.Chtimes(f.path("7.log"), time.Time{}, info.ModTime()))
	f.add("new.log", "new\n")

	spout := &stepper{Spout: f.spout(true, "*.log")}
	f.must(f.start(spout, engine.Options{Drain: true}).Wait())
	if f.sink.Len() != 1501 || spout.idle > 2 {
		t.Errorf("%d lines, and %d calls with none", f.sink.Len(), spout.idle)
	}
}

func TestLiveFilesThatBeginAlikeAreBothRead(t *testing.T) {
	for _, lines := range []int{1, 5, 200} {
		alike, more := numbered("health check", lines), numbered("b", 3)
		for name, write := range map[string]func(f *folder){
			"shorter first": func(f *folder) { f.add("a.log", alike); f.add("b.log", alike+more) },
			"longer first":  func(f *folder) { f.add("a.log", alike+more); f.add("b.log", alike) },
			"the same for a while": func(f *folder) {
				f.add("a.log", alike)
				f.add("b.log", alike)
				f.must(f.start(f.spout(true, "*.log"), engine.Options{Drain: true}).Wait())
				f.add("b.log", more)
			},
		} {
			t.Run(fmt.Sprint(lines, " ", name), func(t *testing.T) {
				t.Parallel()
				f := newFolder(t)
				write(f)
				run := f.follow("*.log")
				f.await(alike, alike, more)
				f.must(run.Stop())
				f.add("a.log", "last of a\n")
				f.add("b.log", "last of b\n")
				f.expectGaps(f.drain("*.log"), 0)
				f.expect(alike, alike, more, "last of a\nlast of b\n")
			})
		}
	}
}

func TestEachFileKeepsItsHeaderThoughAnotherHeldNothingElse(t *testing.T) {
	const header = "time,status\n"
	for name, between := range map[string]func(f *folder){
		"beside it":        func(*folder) {},
		"after it is gone": func(f *folder) { f.remove("a.csv") },
		"at first the same": func(f *folder) {
			f.add("b.csv", header)
			f.load("*.csv")
			f.must(os.Truncate(f.path("b.csv"), 0))
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFolder(t)
			f.add("a.csv", header)
			f.load("*.csv")
			between(f)
			f.add("b.csv", header+"1,200\n")
			f.load("*.csv")
			f.load("*.csv")
			f.expect(header, header, "1,200\n")
			if got := f.sink.Strings(file.PathField); got[1] != f.path("b.csv") {
				t.Errorf("the lines are from %v", got)
			}
		})
	}
}

func TestAnEditedFileIsNotLoadedAgain(t *testing.T) {
	for _, count := range []int{4, 500} {
		text := numbered("a", count)
		lines := slices.Collect(strings.Lines(text))
		edits := map[string]string{"changed": strings.Replace(text, "line 1,", "line one,", 1)}
		for _, deleted := range []int{0, count - 3, count - 2, count - 1} {
			edits[fmt.Sprint("without ", deleted)] = strings.Replace(text, lines[deleted], "", 1)
		}
		for name, edited := range edits {
			t.Run(fmt.Sprint(count, " ", name), func(t *testing.T) {
				t.Parallel()
				stopped := newFolder(t)
				stopped.add("access.log", text)
				stopped.drain("access.log")
				stopped.replace("access.log", edited+"new\n")
				stopped.expectGaps(stopped.drain("access.log"), 0)
				stopped.drain("access.log")
				stopped.expect(text, "new\n")

				// The server goes on writing to the file that was replaced, until it is told to open its log again.
				running := newFolder(t)
				running.add("access.log", text)
				server, err := os.OpenFile(running.path("access.log"), os.O_WRONLY|os.O_APPEND, 0)
				running.must(err)
				defer server.Close()
				running.follow("access.log")
				running.await(text)
				_, _ = server.WriteString(numbered("b", 5))
				running.await(text, numbered("b", 5))
				running.replace("access.log", edited)
				eventually(func() bool { return strings.Contains(running.run.Logs(), "was edited") })
				running.add("access.log", "new\n")
				running.await(text, numbered("b", 5), "new\n")
			})
		}
	}
}

func TestAPreallocatedFileIsReadAsItFills(t *testing.T) {
	t.Parallel()
	f := newFolder(t)
	log, err := os.Create(f.path("access.log"))
	f.must(err)
	defer log.Close()
	f.must(log.Truncate(1 << 20))
	made := time.Now().Add(-2 * time.Hour)
	write := func(text string) { // As through a memory map, the time stays.
		_, err := log.WriteString(text)
		f.must(errors.Join(err, os.Chtimes(log.Name(), made, made)))
	}
	run := f.follow("access.log")
	write("the first\ntw")
	f.await("the first\n")
	write("o\n" + numbered("a", 3000))
	f.await("the first\ntwo\n", numbered("a", 3000))
	f.must(run.Stop())

	f.follow("access.log").Kill()
	write("three\n")
	f.load("access.log")
	write("four\n")
	f.rename("access.log", "access.log.1")
	f.compress("access.log.1")
	f.drain("access.log")
	f.expect("the first\ntwo\n", numbered("a", 3000), "three\nfour\n")
}

func TestDeletedFilesAreForgottenAndOthersAreNot(t *testing.T) {
	const files, kept = 2500, 1000
	f := newFolder(t)
	f.must(os.Mkdir(f.path("in"), 0o700))
	for i := range files {
		f.add(fmt.Sprint("in/", i, ".log"), numbered(fmt.Sprint(i), 1))
	}
	f.add("other.txt", "other\n")
	f.add("in/other.txt", "another\n")
	f.load("in/*.log")
	full := f.stateSize()

	f.load("in/*.txt") // This run does not ask for them.
	f.rename("in", "away")
	f.must(os.Mkdir(f.path("in"), 0o700)) // So it is when a disk is not mounted.
	f.add("in/mount-point.log", "")
	f.load("in/*.log", "*.txt")
	f.must(os.RemoveAll(f.path("in")))
	f.rename("away", "in")
	f.load("in/*.log")
	if f.sink.Len() != files+2 {
		t.Fatalf("%d lines came from %d files", f.sink.Len(), files+2)
	}

	for i := range files - 1 {
		f.remove(fmt.Sprint("in/", i, ".log"))
	}
	f.load("in/*.log")
	if size := f.stateSize(); size > full*kept/files*3/2 {
		t.Errorf("the checkpoint went from %d bytes to %d", full, size)
	}
}

func TestPositionsOfTheFirstReleaseAreTakenUp(t *testing.T) {
	f := newFolder(t)
	f.must(os.WriteFile(filepath.Join(f.state, "checkpoint"), []byte(sample(t, "v1/checkpoint")), 0o600))
	f.add("short.log", numbered("a", 4))
	f.add("long.log", numbered("b", 301))
	f.add("padded.log", numbered("c", 3)+strings.Repeat("\x00", 5000))
	f.load("*.log")
	f.age("padded.log", time.Minute)
	f.load("*.log")
	f.expect(numbered("a", 4)[len(numbered("a", 3)):], numbered("b", 301)[len(numbered("b", 300)):])
}
