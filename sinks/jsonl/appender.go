package jsonl

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/sys/unix"

	"github.com/downspout-go/downspout/internal/disk"
	"github.com/downspout-go/downspout/internal/place"
	"github.com/downspout-go/downspout/topology"
)

// remembered is how many tokens an appender keeps, and so how many batches can share a checkpoint.
const remembered = 256

// An appender adds batches to a file exactly once. Before each batch it notes the token and where the
// batch will start. When that token comes again, it writes only what is not there yet; the batches of
// earlier tokens are complete.
type appender struct {
	path string
	// note is the file that has the tokens. Earlier, if set, is where the first release kept them instead.
	note, earlier string
	// shared says that other processes may append to the file.
	shared bool
	text   []byte
}

func newAppender(path string, task *topology.Task) *appender {
	a := &appender{path: path, note: filepath.Join(task.Dir, "last-batches"), shared: task.Shared}
	if task.Shared && canNoteBeside(path) {
		// The task's own folder stays behind when another copy takes the worker over.
		name := fmt.Sprintf(".%s.%s.batches", filepath.Base(path),
			place.Digest([]string{fmt.Sprint(task.Identity, " ", task.Component, " ", task.Worker)}))
		a.earlier = a.note
		a.note = filepath.Join(filepath.Dir(path), name)
	}
	return a
}

func canNoteBeside(path string) bool { return unix.Access(filepath.Dir(path), unix.W_OK) == nil }

func openToAppend(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_RDWR|os.O_APPEND|os.O_CREATE, 0o600)
}

func (a *appender) Deliver(ctx context.Context, batch topology.Batch) (err error) {
	if a.shared {
		// Workers take turns, and a copy that froze in the middle of a batch is waited for.
		lock := flock.New(a.path, flock.SetFlag(os.O_RDWR|os.O_CREATE))
		if _, err := lock.TryLockContext(ctx, 10*time.Millisecond); err != nil {
			return err
		}
		defer lock.Close()
	}
	start, tokens := a.noted()
	at := slices.Index(tokens, batch.Token)
	if at >= 0 && at < len(tokens)-1 {
		return nil
	}
	file, err := openToAppend(a.path)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	end, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	if at < 0 || start > end {
		if end, err = endLine(file, end); err != nil {
			return err
		}
		start = end
		if err := a.writeNote(start, slices.Compact(append(tokens, batch.Token))); err != nil {
			return err
		}
	}
	for _, frame := range batch.Frames {
		a.text = appendLines(a.text[:0], frame)
		missing := a.text
		if start < end {
			present := make([]byte, min(end-start, int64(len(missing))))
			if _, err := file.ReadAt(present, start); err != nil {
				return err
			}
			var ours bool
			if missing, ours = bytes.CutPrefix(missing, present); ours {
				start += int64(len(present))
			} else {
				start = end // Someone else wrote this, or the file was rotated: leave it be.
			}
		}
		if _, err := file.Write(missing); err != nil {
			return err
		}
	}
	return file.Sync()
}

// endLine completes a last line that someone else left open, and returns the file's size after that.
func endLine(file *os.File, size int64) (int64, error) {
	if size == 0 {
		return 0, nil
	}
	last := make([]byte, 1)
	if _, err := file.ReadAt(last, size-1); err != nil || last[0] == '\n' {
		return size, err
	}
	_, err := file.WriteString("\n")
	return size + 1, err
}

// noted returns the tokens of the last batches, oldest first, and where the newest starts in the file.
func (a *appender) noted() (start int64, tokens []string) {
	note, err := os.ReadFile(a.note)
	if err != nil {
		note, _ = os.ReadFile(a.earlier) // Without a note, every batch is new.
	}
	first, rest, _ := strings.Cut(string(note), "\n")
	if _, err := fmt.Sscan(first, &start); err != nil {
		return 0, nil
	}
	return start, strings.Split(rest, "\n")
}

func (a *appender) writeNote(start int64, tokens []string) error {
	if err := disk.OS.MkdirAll(filepath.Dir(a.note)); err != nil {
		return err
	}
	tokens = tokens[max(0, len(tokens)-remembered):]
	return disk.WriteFile(disk.OS, a.note, fmt.Appendf(nil, "%d\n%s", start, strings.Join(tokens, "\n")))
}
