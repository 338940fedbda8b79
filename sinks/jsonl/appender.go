package jsonl

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/downspout-go/downspout/internal/disk"
	"github.com/downspout-go/downspout/topology"
)

// An appender adds batches to a file exactly once. Before each batch it notes the token and where the
// batch will start; when that token comes again, it writes only what is not there yet.
type appender struct {
	path string
	dir  string
	text []byte
}

func openToAppend(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_RDWR|os.O_APPEND|os.O_CREATE, 0o600)
}

func (a *appender) Deliver(_ context.Context, batch topology.Batch) (err error) {
	file, err := openToAppend(a.path)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	end, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	start, tried := a.noted(batch.Token)
	if !tried || start > end {
		if end, err = endLine(file, end); err != nil {
			return err
		}
		start = end
		if err := a.note(batch.Token, start); err != nil {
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

func (a *appender) notePath() string { return filepath.Join(a.dir, "last-batch") }

// noted returns where a batch starts in the file, if it has been tried before.
func (a *appender) noted(token string) (start int64, tried bool) {
	note, err := os.ReadFile(a.notePath())
	if err != nil {
		return 0, false
	}
	var last string
	_, err = fmt.Sscan(string(note), &last, &start)
	return start, err == nil && last == token
}

func (a *appender) note(token string, start int64) error {
	if err := disk.OS.MkdirAll(a.dir); err != nil {
		return err
	}
	return disk.WriteFile(disk.OS, a.notePath(), fmt.Appendln(nil, token, start))
}
