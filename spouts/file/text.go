package file

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/klauspost/compress/gzip"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const readSize = 64 << 10

var (
	gzipMagic    = []byte{0x1f, 0x8b}
	errRewritten = errors.New("the file was truncated or replaced while it was read")
)

// otherMagics start the files of other compressors. Taken for text, those would give lines of noise.
var otherMagics = map[string]string{"\x28\xb5\x2f\xfd": "zstd", "\xfd7zXZ\x00": "xz", "BZh91AY&SY": "bzip2"}

// decode returns the text of a file's bytes: decompressed, in UTF-8, and without a byte order mark.
// The expected size spares thousands of small files a large buffer each.
func decode(raw io.Reader, expected int64) io.Reader {
	buffered := bufio.NewReaderSize(raw, int(min(max(expected, headSize), readSize)))
	raw = buffered
	if magic, _ := buffered.Peek(len(gzipMagic)); bytes.Equal(magic, gzipMagic) { // A failed read fails again.
		raw = &gunzipper{raw: buffered}
	}
	start, _ := buffered.Peek(buffered.Buffered()) // Asking for more would hold up a pipe's short first line.
	for magic, tool := range otherMagics {
		if bytes.HasPrefix(start, []byte(magic)) {
			return failedText{fmt.Errorf("it is compressed with %s, and only gzip is read; pipe it through %[1]s -dc, or leave it out of paths", tool)}
		}
	}
	return transform.NewReader(raw, unicode.BOMOverride(transform.Nop))
}

type failedText struct{ err error }

func (f failedText) Read([]byte) (int, error) { return 0, f.err }

// A gunzipper says that an error is gzip's, which "unexpected EOF" does not.
type gunzipper struct {
	raw  io.Reader
	text *gzip.Reader
}

func (g *gunzipper) Read(p []byte) (n int, err error) {
	if g.text == nil {
		g.text, err = gzip.NewReader(g.raw)
	}
	if err == nil {
		n, err = g.text.Read(p)
	}
	if err != nil && !errors.Is(err, io.EOF) {
		err = fmt.Errorf("its gzip data is damaged or cut short: %w", err)
	}
	return n, err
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
