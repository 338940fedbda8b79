package workload

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"math"
	"sync"

	"github.com/klauspost/compress/zstd"
	"google.golang.org/protobuf/encoding/protowire"
)

// Encodings has a shape for each kind of message that is not text. Each message holds one event.
var Encodings = []Shape{
	recoded(Combined, "gzip", AppendGzip),
	recoded(Combined, "zstd", AppendZstd),
	inOTLP(Combined),
	{Name: "avro", Format: "avro", Schema: avroSchema, Columns: JSON.Columns, Append: appendAvro},
	{Name: "protobuf", Format: "protobuf", Schema: protobufSchema, Columns: JSON.Columns, Append: appendProtobuf},
}

// recoded returns the shape whose messages are those of s, passed through encode.
func recoded(s Shape, name string, encode func(dst, line []byte) []byte) Shape {
	plain := s.Append
	s.Name = name
	s.Append = func(message []byte, e Event) []byte { return encode(message, plain(nil, e)) }
	return s
}

var (
	gzipWriters = sync.Pool{New: func() any { return gzip.NewWriter(nil) }}
	zstdEncoder = sync.OnceValue(func() *zstd.Encoder {
		encoder, _ := zstd.NewWriter(nil) // Only an option can make it fail.
		return encoder
	})
)

// AppendZstd appends text as one frame of zstd.
func AppendZstd(dst, text []byte) []byte { return zstdEncoder().EncodeAll(text, dst) }

// AppendGzip appends text as gzip. It uses the standard library's writer, since quicker ones leave most single lines
// as they are, which would cost nothing to open.
func AppendGzip(dst, text []byte) []byte {
	buffer, writer := bytes.NewBuffer(dst), gzipWriters.Get().(*gzip.Writer)
	defer gzipWriters.Put(writer)
	writer.Reset(buffer)
	_, _ = writer.Write(text) // Writing to memory cannot fail.
	_ = writer.Close()
	return buffer.Bytes()
}

func appendField(dst []byte, number protowire.Number, value []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(dst, number, protowire.BytesType), value)
}

// inOTLP makes each line the body of a log record, in Protobuf.
func inOTLP(s Shape) Shape {
	attribute := appendField(appendField(nil, 1, []byte("service.name")), 2, appendField(nil, 1, []byte("shop")))
	resource := appendField(nil, 1, appendField(nil, 1, attribute))
	s.Envelope = []string{"otlp"}
	return recoded(s, "in-otlp-protobuf", func(dst, line []byte) []byte {
		record := appendField(nil, 5, appendField(nil, 1, line))
		return appendField(dst, 1, appendField(bytes.Clone(resource), 2, appendField(nil, 2, record)))
	})
}

// Both schemas have the texts of an event, then its counts, then its request time.
const (
	avroSchema = `{"type": "record", "name": "Hit", "fields": [
		{"name": "remote_addr", "type": "string"}, {"name": "user_id", "type": "string"}, {"name": "method", "type": "string"},
		{"name": "uri", "type": "string"}, {"name": "protocol", "type": "string"}, {"name": "referer", "type": "string"},
		{"name": "user_agent", "type": "string"}, {"name": "id", "type": "long"},
		{"name": "time", "type": {"type": "long", "logicalType": "timestamp-millis"}}, {"name": "status", "type": "int"},
		{"name": "bytes", "type": "long"}, {"name": "request_time", "type": "double"}]}`
	protobufSchema = `syntax = "proto3"; message Hit {
		string remote_addr = 1; string user_id = 2; string method = 3; string uri = 4; string protocol = 5; string referer = 6;
		string user_agent = 7; uint64 id = 8; int64 time = 9; uint32 status = 10; uint64 bytes = 11; double request_time = 12; }`
)

func (e Event) values() (texts []string, counts []int64, seconds uint64) {
	texts = []string{e.RemoteAddr.String(), e.UserID, e.Method, e.URI, e.Protocol, e.Referer, e.UserAgent}
	counts = []int64{int64(e.ID), e.Time.UnixMilli(), int64(e.Status), int64(e.Bytes)}
	return texts, counts, math.Float64bits(float64(e.Millis) / 1000)
}

func appendAvro(message []byte, e Event) []byte {
	texts, counts, seconds := e.values()
	for _, text := range texts {
		message = append(binary.AppendVarint(message, int64(len(text))), text...)
	}
	for _, count := range counts {
		message = binary.AppendVarint(message, count)
	}
	return binary.LittleEndian.AppendUint64(message, seconds)
}

func appendProtobuf(message []byte, e Event) []byte {
	texts, counts, seconds := e.values()
	number := protowire.Number(1)
	for _, text := range texts {
		message = appendField(message, number, []byte(text))
		number++
	}
	for _, count := range counts {
		message = protowire.AppendVarint(protowire.AppendTag(message, number, protowire.VarintType), uint64(count))
		number++
	}
	return protowire.AppendFixed64(protowire.AppendTag(message, number, protowire.Fixed64Type), seconds)
}
