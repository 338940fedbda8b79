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
	start, err := a.start(batch.Token, end)
	if err != nil {
		return err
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

// start returns where the batch starts in the file: end, unless it has been tried before.
func (a *appender) start(token string, end int64) (int64, error) {
	notePath := filepath.Join(a.dir, "last-batch")
	var noted string
	var offset int64
	if note, err := os.ReadFile(notePath); err == nil {
		if _, err := fmt.Sscan(string(note), &noted, &offset); err == nil && noted == token && offset <= end {
			return offset, nil
		}
	}
	if err := disk.OS.MkdirAll(a.dir); err != nil {
		return 0, err
	}
	return end, disk.WriteFile(disk.OS, notePath, fmt.Appendln(nil, token, end))
}
