package parse

import (
	"bytes"
	"errors"
	"fmt"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"
)

// confluentFrame is the size of the 0 and the schema's id that Confluent's serializers put before a message.
const confluentFrame = 5

var (
	errBinary = errors.New("the message is binary, not text; if it is Avro or Protobuf, write that as the format, and name its schema")
	errUTF16  = errors.New("the text is UTF-16; save it as UTF-8")
)

// signatures are the first bytes of what cannot be read.
var signatures = []struct{ start, name string }{
	{"Obj\x01", "an Avro container file; send each of its records as a message"},
	{"\xc3\x01", "Avro in the single-object encoding; send it bare, or in Confluent's frame"},
	{"PAR1\x15", "a Parquet file"},
	{"PK\x03\x04", "a zip archive; compress with gzip or zstd"},
	{"\xfd7zXZ\x00", "xz; compress with gzip or zstd"},
	{"BZh91AY", "bzip2; compress with gzip or zstd"},
	{"\x04\x22\x4d\x18", "LZ4; compress with gzip or zstd"},
	{"\xff\x06\x00\x00sNaPpY", "Snappy; compress with gzip or zstd"},
	{"\x82SNAPPY\x00", "Snappy; compress with gzip or zstd"},
	{"\x78\x9c", "zlib; compress with gzip or zstd"},
	{"\x78\xda", "zlib; compress with gzip or zstd"},
	{"\x78\x01", "zlib; compress with gzip or zstd"},
	{gzipStart, "gzip that was compressed twice, or cut into lines"},
	{zstdStart, "zstd that was compressed twice, or cut into lines"},
}

// isText reports whether the start of a message has only what text has.
func isText(message []byte) bool {
	const looked = 256
	head := bytes.TrimRight(message[:min(len(message), looked)], "\x00")
	for i := 0; i < len(head); i++ {
		switch b := head[i]; {
		case b >= utf8.RuneSelf:
			c, size := utf8.DecodeRune(message[i:])
			if c == utf8.RuneError {
				return false
			}
			i += size - 1
		case b < ' ' && b != '\t' && b != '\n' && b != '\r' && b != '\x1b':
			return false
		}
	}
	return true
}

func isConfluent(message []byte) bool {
	return len(message) > confluentFrame && message[0] == 0 && message[1] == 0 && message[2]|message[3]|message[4] != 0
}

// describeBinary says what a message looks like, if it is surely not text in UTF-8.
func describeBinary(message []byte) error {
	if bytes.HasPrefix(message, []byte("\xff\xfe")) || bytes.HasPrefix(message, []byte("\xfe\xff")) ||
		len(message) > 3 && message[0] == 0 && message[2] == 0 && message[1] != 0 {
		return errUTF16
	}
	looksLike := func(name string) error { return fmt.Errorf("the message is not text: it looks like %s", name) }
	for _, signature := range signatures {
		if bytes.HasPrefix(message, []byte(signature.start)) {
			return looksLike(signature.name)
		}
	}
	switch {
	case isText(message):
	case isConfluent(message):
		return looksLike("Avro or Protobuf in Confluent's frame; write format: avro or format: protobuf, and name the registry")
	case message[0] < ' ' && isProtobuf(message):
		return looksLike("Protobuf; write format: protobuf and name its schema, or envelope: otlp if it is OpenTelemetry's")
	case message[0]&0xf0 == 0x80 && len(message) > 1 && message[1]&0xe0 == 0xa0: // A small map, and its first key.
		return looksLike("MessagePack; have the shipper write JSON")
	}
	return nil
}

func isProtobuf(message []byte) bool {
	for len(message) > 0 {
		_, _, size := protowire.ConsumeField(message)
		if size < 0 {
			return false
		}
		message = message[size:]
	}
	return true
}
