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

	"github.com/downspout-go/downspout/internal/disk"
	"github.com/downspout-go/downspout/topology"
)

// remembered is how many tokens an appender keeps, and so how many batches can share a checkpoint.
const remembered = 256

// An appender adds batches to a file exactly once. Before each batch it notes the token and where the
// batch will start. When that token comes again, it writes only what is not there yet; the batches of
// earlier tokens are complete.
type appender struct {
	path string
	dir  string
	text []byte
}

func openToAppend(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_RDWR|os.O_APPEND|os.O_CREATE, 0o600)
}

func (a *appender) Deliver(_ context.Context, batch topology.Batch) (err error) {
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
		if err := a.note(start, slices.Compact(append(tokens, batch.Token))); err != nil {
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

func (a *appender) notePath() string { return filepath.Join(a.dir, "last-batches") }

// noted returns the tokens of the last batches, oldest first, and where the newest starts in the file.
func (a *appender) noted() (start int64, tokens []string) {
	note, _ := os.ReadFile(a.notePath()) // Without a note, every batch is new.
	first, rest, _ := strings.Cut(string(note), "\n")
	if _, err := fmt.Sscan(first, &start); err != nil {
		return 0, nil
	}
	return start, strings.Split(rest, "\n")
}

func (a *appender) note(start int64, tokens []string) error {
	if err := disk.OS.MkdirAll(a.dir); err != nil {
		return err
	}
	tokens = tokens[max(0, len(tokens)-remembered):]
	return disk.WriteFile(disk.OS, a.notePath(), fmt.Appendf(nil, "%d\n%s", start, strings.Join(tokens, "\n")))
}
