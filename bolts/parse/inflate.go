package parse

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

// MaxOpened is the most bytes that a compressed message may have when it is opened.
const MaxOpened = 64 << 20

const (
	gzipStart = "\x1f\x8b\x08"
	zstdStart = "\x28\xb5\x2f\xfd"
)

var errOpensTooLarge = errors.New("the compressed message is more than 64 MiB when opened; send smaller batches")

func isCompressed(message []byte) bool {
	return bytes.HasPrefix(message, []byte(gzipStart)) || bytes.HasPrefix(message, []byte(zstdStart))
}

// An inflater opens compressed messages, for one goroutine. The zero value is ready.
type inflater struct {
	gzip   gzip.Reader
	zstd   *zstd.Decoder
	source bytes.Reader
	opened bytes.Buffer
}

// open returns a message without its compression, if it has any. The result lasts until the next call of open or rest.
func (f *inflater) open(message []byte) ([]byte, error) {
	var name string
	var stream io.Reader
	var err error
	switch {
	case bytes.HasPrefix(message, []byte(gzipStart)):
		f.source.Reset(message)
		name, stream = "gzip", &f.gzip
		err = f.gzip.Reset(&f.source)
	case bytes.HasPrefix(message, []byte(zstdStart)):
		if f.zstd == nil {
			// With one goroutine it starts none, and needs no closing.
			f.zstd, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(2*MaxOpened))
		}
		f.source.Reset(message)
		name, stream = "zstd", f.zstd
		if err == nil {
			err = f.zstd.Reset(&f.source)
		}
	default:
		return message, nil
	}
	f.opened.Reset()
	if err == nil {
		_, err = f.opened.ReadFrom(io.LimitReader(stream, MaxOpened+1))
	}
	switch {
	case f.opened.Len() > MaxOpened, errors.Is(err, zstd.ErrWindowSizeExceeded):
		f.rest()
		return nil, errOpensTooLarge
	case err != nil:
		return nil, fmt.Errorf("the message is %s that is damaged or cut short: %w", name, err)
	}
	return f.opened.Bytes(), nil
}

// rest gives back the memory that an unusually large message took.
func (f *inflater) rest() {
	const kept = 8 << 20
	if f.opened.Cap() > kept {
		*f = inflater{}
	}
}
