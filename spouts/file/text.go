package file

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const readSize = 64 << 10

var errRewritten = errors.New("the file was truncated or replaced while it was read")

// decode returns the text of a file's bytes: decompressed, in UTF-8, and without a byte order mark.
// The expected size spares thousands of small files a large buffer each.
func decode(raw io.Reader, expected int64) io.Reader {
	buffered := bufio.NewReaderSize(raw, int(min(max(expected, headSize), readSize)))
	raw = buffered
	_, _ = buffered.Peek(2)                        // A failed read fails again.
	start, _ := buffered.Peek(buffered.Buffered()) // Asking for more would hold up a pipe's short first line.
	if format := compressionOf(start); format != nil {
		raw = &decompressor{format: format, raw: buffered}
	}
	return transform.NewReader(raw, unicode.BOMOverride(transform.Nop))
}

// A window reads a file up to a limit, which may grow. It notices when the file has been truncated,
// even if it has grown back since.
type window struct {
	file       *os.File
	pos, limit int64
	last       []byte // the bytes before pos
}

func (w *window) Read(p []byte) (int, error) {
	var check [headSize]byte
	want := max(0, min(int64(len(p)), w.limit-w.pos))
	n, err := w.file.ReadAt(p[:want], w.pos)
	if err != nil && !errors.Is(err, io.EOF) {
		return 0, err
	}
	again, _ := w.file.ReadAt(check[:len(w.last)], w.pos-int64(len(w.last)))
	if int64(n) < want || !bytes.Equal(check[:again], w.last) {
		return 0, errRewritten
	}
	if n == 0 {
		return 0, io.EOF
	}
	w.pos += int64(n)
	w.last = append(w.last[:0], p[max(0, n-headSize):n]...)
	return n, nil
}
