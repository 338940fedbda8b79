package kafka

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// The codecs of a batch.
const (
	uncompressed = iota
	gzipCodec
	snappyCodec
	lz4Codec
	zstdCodec
)

const (
	streamBlockSize = 64 << 10
	// maxZstdWindow is what zstd's highest level uses.
	maxZstdWindow = 128 << 20
	// maxSnappyRatio and maxLZ4Ratio are above what the formats can reach.
	maxSnappyRatio = 32
	maxLZ4Ratio    = 256
)

var errFraming = errors.New("the compressed data is malformed")

// A window is the undecoded part of a batch's records. It is decompressed as it is needed, so that it
// stays in the cache, and a batch of any size takes little memory.
type window struct {
	data []byte
	// excess is the bytes of an oversized record that must be passed over before the next.
	excess   int64
	buffer   []byte
	inflater inflater
}

func (w *window) open(codec byte, payload []byte) {
	if w.data, w.excess = nil, 0; codec == uncompressed {
		w.data, payload = payload, nil
	}
	w.inflater.open(codec, payload)
}

// need makes data at least size bytes long.
func (w *window) need(size int) error {
	if len(w.data) >= size && w.excess == 0 {
		return nil
	}
	return w.fill(size)
}

func (w *window) fill(size int) (err error) {
	for {
		skipped := min(w.excess, int64(len(w.data)))
		if w.data, w.excess = w.data[skipped:], w.excess-skipped; len(w.data) >= size {
			return nil
		}
		w.buffer = append(w.buffer[:0], w.data...) // This moves nothing if data is at the front already.
		if w.buffer, err = w.inflater.appendBlock(w.buffer); errors.Is(err, io.EOF) {
			return errors.New("the batch ends inside a record")
		} else if err != nil {
			return err
		}
		w.data = w.buffer
	}
}

// An inflater decompresses one batch after another, a block at a time, and allocates for none of them.
type inflater struct {
	codec   byte
	rest    []byte
	started bool

	xerial          bool
	lz4BlockSize    int
	lz4ChecksumSize int
	source          bytes.Reader
	gzip            gzip.Reader
	zstd            *zstd.Decoder
}

func (f *inflater) open(codec byte, payload []byte) {
	f.codec, f.rest, f.started = codec, payload, false
}

// appendBlock returns io.EOF when there is nothing more.
func (f *inflater) appendBlock(dst []byte) ([]byte, error) {
	if !f.started {
		f.started = true
		if err := f.start(); err != nil {
			return dst, err
		}
	}
	switch f.codec {
	case gzipCodec:
		return appendRead(dst, &f.gzip)
	case snappyCodec:
		return f.appendSnappy(dst)
	case lz4Codec:
		return f.appendLZ4(dst)
	case zstdCodec:
		return appendRead(dst, f.zstd)
	}
	return dst, io.EOF
}

func (f *inflater) start() (err error) {
	f.source.Reset(f.rest)
	switch f.codec {
	case uncompressed:
		return nil
	case gzipCodec:
		return f.gzip.Reset(&f.source)
	case snappyCodec:
		// Java frames its blocks, after a header of 16 bytes. Other clients write one bare block.
		if f.xerial = len(f.rest) >= 16 && bytes.HasPrefix(f.rest, []byte("\x82SNAPPY\x00")); f.xerial {
			f.rest = f.rest[16:]
		}
		return nil
	case lz4Codec:
		return f.startLZ4()
	case zstdCodec:
		if f.zstd == nil {
			f.zstd, err = zstd.NewReader(&f.source, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
			return err
		}
		return f.zstd.Reset(&f.source)
	}
	return fmt.Errorf("compression codec %d is unknown", f.codec)
}

func appendRead(dst []byte, stream io.Reader) ([]byte, error) {
	dst = slices.Grow(dst, streamBlockSize)
	n, err := stream.Read(dst[len(dst) : len(dst)+streamBlockSize])
	if n > 0 {
		err = nil // It comes again with the next call.
	}
	return dst[:len(dst)+n], err
}

// take returns the next size bytes, or nil if there are fewer.
func (f *inflater) take(size int) (taken []byte) {
	if size > 0 && size <= len(f.rest) {
		taken, f.rest = f.rest[:size], f.rest[size:]
	}
	return taken
}

func (f *inflater) appendSnappy(dst []byte) ([]byte, error) {
	size := len(f.rest)
	if size < 4 {
		return dst, io.EOF
	}
	if f.xerial {
		size = int(binary.BigEndian.Uint32(f.take(4)))
	}
	block := f.take(size)
	size, err := s2.DecodedLen(block)
	if err != nil || size > maxSnappyRatio*len(block) {
		return dst, errFraming
	}
	dst = slices.Grow(dst, size)
	decoded, err := s2.Decode(dst[len(dst):len(dst)+size], block)
	return dst[:len(dst)+len(decoded)], err
}

// startLZ4 reads a frame's header. The library's own frame reader would copy each block and sum it
// again, though the batch's checksum has covered it.
func (f *inflater) startLZ4() error {
	const (
		magic          = 0x184d2204
		independent    = 0x20 // Kafka takes no other blocks.
		blockChecksums = 0x10
		contentSize    = 0x08
	)
	header := f.take(7)
	if header == nil || binary.LittleEndian.Uint32(header) != magic || header[4]&independent == 0 || header[4]&contentSize != 0 && f.take(8) == nil {
		return errFraming
	}
	f.lz4BlockSize, f.lz4ChecksumSize = 1<<(8+2*(header[5]>>4&7)), 0
	if header[4]&blockChecksums != 0 {
		f.lz4ChecksumSize = 4
	}
	return nil
}

func (f *inflater) appendLZ4(dst []byte) ([]byte, error) {
	const stored = 1 << 31
	header := f.take(4)
	if header == nil || binary.LittleEndian.Uint32(header) == 0 {
		return dst, io.EOF
	}
	size := binary.LittleEndian.Uint32(header)
	block := f.take(int(size &^ stored))
	f.take(f.lz4ChecksumSize)
	switch {
	case block == nil:
		return dst, errFraming
	case size&stored != 0:
		return append(dst, block...), nil
	}
	room := min(f.lz4BlockSize, maxLZ4Ratio*len(block))
	dst = slices.Grow(dst, room)
	n, err := lz4.UncompressBlock(block, dst[len(dst):len(dst)+room])
	if err != nil {
		return dst, err
	}
	return dst[:len(dst)+n], nil
}
