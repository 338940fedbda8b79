package file_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/topology"
)

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const clean = "first é\n\nthird\n"
	utf16 := func(order unicode.Endianness) string {
		text, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String("first é\r\n\r\nthird\r\n")
		return text
	}
	for name, text := range map[string]string{
		"clean":            clean,
		"CRLF":             strings.ReplaceAll(clean, "\n", "\r\n"),
		"BOM":              "\ufeff" + clean,
		"UTF-16LE":         utf16(unicode.LittleEndian),
		"UTF-16BE":         utf16(unicode.BigEndian),
		"no final newline": strings.TrimSuffix(clean, "\n"),
		"gzip":             gzipped(clean),
		"gzip of UTF-16":   gzipped(utf16(unicode.LittleEndian)),
		"gzip in members":  gzipped(clean[:3]) + gzipped(clean[3:]),
		"behind a hole":    strings.Repeat("\x00", 5<<20) + clean,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFolder(t)
			f.add("a[1].log", text)
			f.load("a[1].log")
			f.load("*.log")
			var want []string
			for i, line := range []string{"first é", "", "third"} {
				want = append(want, fmt.Sprintf(`{"_raw":%q,"_offset":%d,"_file":%q}`, line, i+1, f.path("a[1].log")))
			}
			if got := f.sink.JSON(); !slices.Equal(got, want) {
				t.Errorf("got  %.200s\nwant %s", got, want)
			}
		})
	}
}

func TestBytesThatAreNotUTF8AreKept(t *testing.T) {
	f := newFolder(t)
	f.add("a.log", "\ufeffcaf\xe9\n")
	f.add("b.log", "th\xe9\n")
	f.load("*")
	f.expect("caf\xe9\n", "th\xe9\n")
}

func TestOldestFirstWithProgress(t *testing.T) {
	f := newFolder(t)
	size := 0
	for age, name := range []string{"access.log", "access.log.1", "access.log.2", "access.log.10"} {
		f.add(name, name+"\n")
		f.age(name, time.Duration(age)*time.Hour)
		size += len(name) + 1
	}
	f.must(os.Mkdir(f.path("access.log.d"), 0o700))
	run := f.load("access.log*", "access.log")
	if got := strings.Join(f.sink.Strings("_raw"), " "); got != "access.log.10 access.log.2 access.log.1 access.log" {
		t.Error(got)
	}
	if done, goal := run.Meter("logs", topology.ProgressDone), run.Meter("logs", topology.ProgressGoal); done != goal || goal != int64(size) {
		t.Errorf("progress is %d of %d, want %d", done, goal, size)
	}
}

func TestStandardInput(t *testing.T) {
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer func(stdin *os.File) { os.Stdin = stdin }(os.Stdin)
	os.Stdin = r

	f := newFolder(t)
	run := f.start(f.spout(false, "-"), engine.Options{})
	_, _ = w.WriteString("one\r\ntw")
	f.await("one\n")
	_, _ = w.WriteString("o\n" + numbered("a", 20000) + "last")
	f.must(w.Close())
	f.must(run.Wait())
	f.expect("one\ntwo\n", numbered("a", 20000), "last\n")
}

func TestLongLineIsRejectedInBoundedMemory(t *testing.T) {
	f := newFolder(t)
	longest := strings.Repeat("y", topology.MaxMessageSize)
	f.add("a.log", "before\n"+longest+"\r\nx")
	f.must(os.Truncate(f.path("a.log"), 400<<20))
	f.add("a.log", "\nafter\n")

	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	run := f.load("a.log")
	runtime.ReadMemStats(&after)

	f.expect("before\n", longest+"\n", "after\n")
	if letters := run.DeadLetters(); len(letters) != 1 || letters[0].Offset != 3 || !strings.Contains(letters[0].Reason, "longer than") {
		t.Errorf("dead letters: %.200v", letters)
	}
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 200<<20 {
		t.Errorf("allocated %d bytes", allocated)
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for pattern, want := range map[string]string{
		"missing.log": "no file matches", "*.log": "no file matches", ".": "is a folder", "[a": "not a valid pattern",
	} {
		f := newFolder(t)
		err := f.start(f.spout(false, pattern), engine.Options{}).Wait()
		contains(t, err, want)
		contains(t, err, "paths.0")
	}
}

func TestDamagedGzipGivesNoLinesAndSparesTheOthers(t *testing.T) {
	whole := gzipped(numbered("a", 5000))
	for name, damaged := range map[string]string{
		"cut short":      whole[:len(whole)/2],
		"cut in header":  whole[:5],
		"wrong checksum": whole[:len(whole)-8] + "\x00\x00\x00\x00" + whole[len(whole)-4:],
	} {
		t.Run(name, func(t *testing.T) {
			f := newFolder(t)
			f.add("a.gz", damaged)
			f.add("b.log", "sound\n")
			contains(t, f.start(f.spout(false, "*"), engine.Options{}).Wait(), "a.gz: its gzip data is damaged")

			f.must(os.WriteFile(f.path("a.gz"), []byte(whole), 0o600))
			f.expect("sound\n")
			f.load("*")
			f.expect("sound\n", numbered("a", 5000))
		})
	}
}

func TestKnownByContent(t *testing.T) {
	for _, lines := range []int{2, 9000} { // on both sides of the head's size, and of a frame's
		t.Run(fmt.Sprint(lines), func(t *testing.T) {
			f := newFolder(t)
			first, more, next := numbered("a", lines)+"same\nsame\n", "same\n"+numbered("b", lines), numbered("c", lines)
			f.add("access.log", first)
			f.load("*")
			contains(t, f.load("*").Logs(), "skipping a file that was read before")

			f.add("access.log", more)
			f.rename("access.log", "access.log.1")
			f.compress("access.log.1")
			f.add("access.log", next)
			contains(t, f.load("*").Logs(), fmt.Sprint("lines=", lines+2))
			f.expect(first, more, next)
			if got := f.sink.Tuples()[lines+2].Int("_offset"); got != int64(lines+3) {
				t.Errorf("resumed at line %d", got)
			}

			f.add("copy", next)
			f.add("access.log", "latest\n")
			f.load("*")
			f.load("*")
			f.expect(first, more, next, "latest\n")
		})
	}
}

func TestEarlierCopyBesideItsOriginal(t *testing.T) {
	f := newFolder(t)
	f.add("access.log", numbered("a", 500))
	f.age("access.log", time.Hour)
	f.add("backup", numbered("a", 300))
	f.load("*")
	f.must(os.Remove(f.path("access.log")))
	f.load("*")
	f.expect(numbered("a", 500))
}

func TestFilesThatBeginAlikeAreAllKept(t *testing.T) {
	for _, header := range []string{"#Fields: a b\n", numbered("#", 3000)} {
		f := newFolder(t)
		var texts []string
		for i, lines := range []int{100, 100, 1, 200} {
			texts = append(texts, header+numbered(fmt.Sprint(i), lines))
			f.add(fmt.Sprint(i), texts[i])
			if i > 0 {
				f.load("*")
			}
		}
		f.load("*")
		f.expect(texts...)
	}
}

func TestLastLineThatGoesOn(t *testing.T) {
	for _, c := range []struct{ start, rest, want string }{
		{"one\ntwo", "\nthree\n", "one\ntwo\nthree\n"},
		{"one\r\ntwo", "\r\nthree\r\n", "one\ntwo\nthree\n"},
		{"one\r\ntwo\r", "\nthree\r\n", "one\ntwo\nthree\n"},
		{"one\ntw", "o\nthree\n", "one\ntw\ntwo\nthree\n"},
	} {
		f := newFolder(t)
		f.add("a.log", c.start)
		f.age("a.log", time.Minute)
		f.load("a.log")
		f.add("a.log", c.rest)
		f.load("a.log")
		f.expect(c.want)
	}
}

func TestPositionsStaySmall(t *testing.T) {
	const files = 2000
	f := newFolder(t)
	for i := range files {
		f.add(fmt.Sprint(i), "#Fields: a b\n"+numbered(fmt.Sprint(i), 1+i%7))
	}
	f.load("*")
	rows := f.sink.Len()
	f.load("*")
	if rows < 2*files || f.sink.Len() != rows {
		t.Errorf("%d rows, then %d", rows, f.sink.Len())
	}
	var size int64
	f.must(filepath.Walk(f.state, func(_ string, info fs.FileInfo, err error) error {
		size += info.Size()
		return err
	}))
	if size > 200*files {
		t.Errorf("the state takes %d bytes", size)
	}
}

func TestCheck(t *testing.T) {
	f := newFolder(t)
	f.add("a.log", "one\n")
	f.add("empty.log", "")
	lines, err := f.spout(true, "a.log", "empty.log", "later.log").Check(t.Context(), &topology.Task{})
	f.must(err)
	contains(t, lines, "2 new, 0 partly read, 0 read before; at most 4B")
	contains(t, lines, "later.log yet")
}
