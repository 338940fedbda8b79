package file

import (
	"bytes"
	"compress/bzip2"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"
)

// A compression is recognised by the first bytes of a file, whatever its name.
type compression struct {
	name, suffix string
	magic        func(start []byte) bool
	open         func(raw io.Reader) (io.Reader, error)
}

const longestMagic = 10

var compressions = []compression{
	{"gzip", ".gz", startsWith("\x1f\x8b"), func(raw io.Reader) (io.Reader, error) { return gzip.NewReader(raw) }},
	{"xz", ".xz", startsWith("\xfd7zXZ\x00"), func(raw io.Reader) (io.Reader, error) {
		return xz.NewReader(&xzStream{raw: raw})
	}},
	// pzstd starts with a frame that is to be skipped.
	{"zstd", ".zst", startsWith("\x28\xb5\x2f\xfd", "\x50\x2a\x4d\x18"), func(raw io.Reader) (io.Reader, error) {
		return zstd.NewReader(raw, zstd.WithDecoderConcurrency(1)) // It then has no goroutine, and needs no Close.
	}},
	{"bzip2", ".bz2", isBzip2, func(raw io.Reader) (io.Reader, error) { return bzip2.NewReader(raw), nil }},
}

func startsWith(magics ...string) func([]byte) bool {
	return func(start []byte) bool {
		return slices.ContainsFunc(magics, func(magic string) bool { return bytes.HasPrefix(start, []byte(magic)) })
	}
}

// isBzip2 looks past the level, at the first block or the end of an empty stream, since text can start with "BZh".
func isBzip2(start []byte) bool {
	return len(start) >= longestMagic && startsWith("BZh")(start) && startsWith("1AY&SY", "\x17rE8P\x90")(start[4:])
}

// An xzStream fails if it does not end in xz's footer. The decoder takes a file that is cut between two blocks
// for a whole one.
type xzStream struct {
	raw  io.Reader
	last []byte // the last two bytes that are not padding
}

func (s *xzStream) Read(p []byte) (int, error) {
	n, err := s.raw.Read(p)
	data := bytes.TrimRight(p[:n], "\x00")
	s.last = append(s.last, data[max(0, len(data)-2):]...)
	s.last = slices.Delete(s.last, 0, max(0, len(s.last)-2))
	if errors.Is(err, io.EOF) && string(s.last) != "YZ" {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}

func compressionOf(start []byte) *compression {
	for i := range compressions {
		if compressions[i].magic(start) {
			return &compressions[i]
		}
	}
	return nil
}

func hasCompressedName(path string) bool {
	return slices.ContainsFunc(compressions, func(c compression) bool { return strings.HasSuffix(path, c.suffix) })
}

// A decompressor says that an error is the compression's, which "unexpected EOF" does not.
type decompressor struct {
	format *compression
	raw    io.Reader
	text   io.Reader
	err    error
}

func (d *decompressor) Read(p []byte) (n int, err error) {
	if d.text == nil && d.err == nil {
		d.text, d.err = d.format.open(d.raw)
	}
	if d.err == nil {
		n, d.err = d.text.Read(p)
	}
	if d.err != nil && !errors.Is(d.err, io.EOF) {
		return n, fmt.Errorf("its %s data is damaged or cut short: %w", d.format.name, d.err)
	}
	return n, d.err
}
