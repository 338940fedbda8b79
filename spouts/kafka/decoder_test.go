package kafka

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/pierrec/lz4/v4"
	"github.com/segmentio/kafka-go/compress"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/downspout-go/downspout/internal/dev/workload"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

func encodeRecords(records ...kmsg.Record) (encoded []byte) {
	for _, record := range records {
		body := record.AppendTo(nil)[1:]
		encoded = append(binary.AppendVarint(encoded, int64(len(body))), body...)
	}
	return encoded
}

func numbered[T string | []byte](values ...T) (records []kmsg.Record) {
	for i, value := range values {
		records = append(records, kmsg.Record{OffsetDelta: int32(i), Value: []byte(value)})
	}
	return records
}

func compressed(codec int, data []byte) []byte {
	if codec == uncompressed {
		return data
	}
	return through(compress.Compression(codec).Codec().NewWriter, data)
}

func through(newWriter func(io.Writer) io.WriteCloser, data []byte) []byte {
	var out bytes.Buffer
	writer := newWriter(&out)
	if _, err := writer.Write(data); errors.Join(err, writer.Close()) != nil {
		panic("compression failed")
	}
	return out.Bytes()
}

func lz4With(options ...lz4.Option) func(io.Writer) io.WriteCloser {
	return func(out io.Writer) io.WriteCloser {
		writer := lz4.NewWriter(out)
		if err := writer.Apply(options...); err != nil {
			panic(err)
		}
		return writer
	}
}

func seal(b kmsg.RecordBatch) []byte {
	b.Magic, b.Length = 2, int32(batchHeaderSize-batchPrefixSize+len(b.Records))
	encoded := b.AppendTo(nil)
	binary.BigEndian.PutUint32(encoded[batchChecksumAt:], crc32.Checksum(encoded[batchChecksumAt+4:], castagnoli))
	return encoded
}

func batchOf(base int64, codec int, records ...kmsg.Record) kmsg.RecordBatch {
	return kmsg.RecordBatch{
		FirstOffset: base, Attributes: int16(codec), NumRecords: int32(len(records)), LastOffsetDelta: records[len(records)-1].OffsetDelta,
		Records: compressed(codec, encodeRecords(records...)),
	}
}

// An output is a topology.SpoutOutput that keeps one frame at a time.
type output struct {
	topology.SpoutOutput
	frame     *tuple.Frame
	partition string
	rejected  []string
	moves     int
}

var basicFields = []tuple.Field{{Name: tuple.RawField, Type: tuple.String}, {Name: tuple.OffsetField, Type: tuple.Int}}

func newOutput(more ...tuple.Field) *output {
	return &output{frame: tuple.MustSchema(slices.Concat(basicFields, more)...).NewFrame()}
}

func (o *output) Frame(string) *tuple.Frame             { return o.frame }
func (o *output) Partition(name string)                 { o.partition = name }
func (o *output) SetPosition(string, topology.Position) { o.moves++ }
func (o *output) Reject(_ []byte, offset int64, reason error) {
	o.rejected = append(o.rejected, fmt.Sprintf("%d: %v", offset, reason))
}

// A path leads from a reply's bytes to frames.
type path struct {
	*output
	decoder decoder
	writer  rowWriter
}

func (r *path) feed(data []byte, from int64, each func(*tuple.Frame), aborted ...kmsg.FetchResponseTopicPartitionAbortedTransaction) (int64, error) {
	batches, next, err := wholeBatches(data, from, noGoal)
	c := chunk{partition: new(partition), batches: batches, aborted: aborted, next: next}
	c.position.Store(from)
	for r.decoder.open(&c); from < next; r.frame.Truncate(0) {
		from = r.writer.write(&r.decoder, c.partition, r.output)
		each(r.frame)
	}
	return from, err
}

// decode returns "offset=value" for each row, then what was rejected, then the position.
func decode(data []byte, from int64, aborted ...kmsg.FetchResponseTopicPartitionAbortedTransaction) string {
	r := path{output: newOutput()}
	var rows []string
	position, err := r.feed(data, from, func(frame *tuple.Frame) {
		for row := range frame.Len() {
			rows = append(rows, fmt.Sprintf("%d=%.20s", frame.Column(1).Ints()[row], frame.Column(0).Bytes(row)))
		}
	}, aborted...)
	if err != nil {
		return err.Error()
	}
	return strings.Join(slices.Concat(rows, r.rejected, []string{fmt.Sprint("next ", position)}), ", ")
}

func expectDecoded(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("got  %.300s\nwant %.300s", got, want)
	}
}

func TestReplyCutAtAnyByte(t *testing.T) {
	first, second := seal(batchOf(0, uncompressed, numbered("a", "b")...)), seal(batchOf(2, lz4Codec, numbered("c")...))
	data := slices.Concat(first, second)
	for size := range len(data) {
		want := "1=b, next 2"
		if size < len(first) {
			want = "next 1"
		}
		expectDecoded(t, decode(data[:size], 1), want)
	}
	expectDecoded(t, decode(data, 1), "1=b, 2=c, next 3")
}

func TestDamageIsReportedOnceTheGoodBatchesAreOut(t *testing.T) {
	good, bad := seal(batchOf(0, uncompressed, numbered("a")...)), seal(batchOf(1, uncompressed, numbered("b")...))
	bad[len(bad)-2] ^= 1
	expectDecoded(t, decode(slices.Concat(good, bad, good), 0), "0=a, next 1")
	expectDecoded(t, decode(bad, 1), "the batch at offset 1 fails its checksum; if that lasts, reset the group's offset to after it")
	bad[batchMagicAt] = 1
	expectError(t, errors.New(decode(bad, 1)), "has message format 1")
}

func TestCompactionLeavesHolesAndEmptyBatches(t *testing.T) {
	holed := batchOf(10, gzipCodec, kmsg.Record{OffsetDelta: 2, Value: []byte("a")}, kmsg.Record{OffsetDelta: 4})
	holed.LastOffsetDelta = 9
	empty := kmsg.RecordBatch{FirstOffset: 30, LastOffsetDelta: 4, Attributes: lz4Codec}
	expectDecoded(t, decode(seal(holed), 0), "12=a, next 20")
	expectDecoded(t, decode(seal(holed), 15), "next 20")
	expectDecoded(t, decode(seal(empty), 20), "next 35")
}

func TestFetchThatStartsInsideAnAbortedTransaction(t *testing.T) {
	by := func(producer, offset int64, attributes int16, value string) []byte {
		b := batchOf(offset, uncompressed, numbered(value)...)
		b.ProducerID, b.Attributes = producer, attributes
		return seal(b)
	}
	data := slices.Concat(by(1, 5, inTransaction, "no"), by(2, 6, inTransaction, "yes"), by(1, 7, inTransaction|controlBit, "abort"),
		by(1, 8, inTransaction, "yes"), by(1, 9, inTransaction|controlBit, "commit"), by(1, 10, inTransaction, "no"))
	expectDecoded(t, decode(data, 5, kmsg.FetchResponseTopicPartitionAbortedTransaction{ProducerID: 1, FirstOffset: 3},
		kmsg.FetchResponseTopicPartitionAbortedTransaction{ProducerID: 1, FirstOffset: 10}), "6=yes, 8=yes, next 11")
}

func TestUndecodableBatchCostsOnlyItself(t *testing.T) {
	short, unknown := batchOf(0, snappyCodec, numbered("a")...), batchOf(3, uncompressed, numbered("b")...)
	short.NumRecords, short.LastOffsetDelta, unknown.Attributes = 3, 2, 7
	expectDecoded(t, decode(slices.Concat(seal(short), seal(unknown), seal(batchOf(4, zstdCodec, numbered("c")...))), 0),
		"0=a, 4=c, 1: offsets 1 to 2 cannot be decoded: the batch ends inside a record, "+
			"3: offsets 3 to 3 cannot be decoded: compression codec 7 is unknown, next 5")
}

func TestLZ4FrameOptions(t *testing.T) {
	records := encodeRecords(numbered("a", strings.Repeat("b", 200_000), "c")...)
	for _, option := range []lz4.Option{lz4.BlockChecksumOption(true), lz4.SizeOption(uint64(len(records))), lz4.ChecksumOption(false)} {
		b := kmsg.RecordBatch{Attributes: lz4Codec, NumRecords: 3, LastOffsetDelta: 2, Records: through(lz4With(option, lz4.BlockSizeOption(lz4.Block64Kb)), records)}
		expectDecoded(t, decode(seal(b), 0), "0=a, 1=bbbbbbbbbbbbbbbbbbbb, 2=c, next 3")
	}
}

func TestHugeRecordTakesBoundedMemory(t *testing.T) {
	t.Parallel()
	records := numbered([]byte("a"), make([]byte, 3*maxRecordSize), []byte("b"))
	for _, codec := range []int{uncompressed, snappyCodec, lz4Codec, zstdCodec} {
		r, rows := path{output: newOutput()}, 0
		position, err := r.feed(seal(batchOf(0, codec, records...)), 0, func(frame *tuple.Frame) { rows += frame.Len() })
		if held := cap(r.decoder.window.buffer); err != nil || position != 3 || rows != 2 || len(r.rejected) != 1 || held > 2*maxRecordSize+maxRecordSize/2 {
			t.Errorf("codec %d: %v, position %d, %d rows, rejected %q, %d bytes held", codec, err, position, rows, r.rejected, held)
		}
	}
}

func TestTimestamps(t *testing.T) {
	b := batchOf(0, uncompressed, kmsg.Record{Value: []byte("a"), TimestampDelta64: 5})
	for _, c := range []struct {
		first, attributes int64
		want              string
	}{{1000, 0, "1970-01-01T00:00:01.005Z"}, {1000, appendTimeBit, "1970-01-01T00:00:09Z"}, {-6, 0, ""}, {1 << 60, 0, ""}} {
		b.FirstTimestamp, b.MaxTimestamp, b.Attributes = c.first, 9000, int16(c.attributes)
		r, got := path{output: newOutput(tuple.Field{Name: receivedAtField, Type: tuple.Time})}, "no row"
		_, _ = r.feed(seal(b), 0, func(frame *tuple.Frame) { got = frame.Tuple(0).String(receivedAtField) })
		expectDecoded(t, got, c.want)
	}
}

// workloadBatches returns the benchmark's messages in batches of the given number of records.
func workloadBatches(shape workload.Shape, rows, perBatch, codec int, compress func([]byte) []byte) (data []byte) {
	var lines [][]byte
	for line := range workload.New(1).Lines(shape, 0, rows) {
		lines = append(lines, bytes.Clone(line))
	}
	for from := 0; from < rows; from += perBatch {
		b := batchOf(int64(from), uncompressed, numbered(lines[from:min(from+perBatch, rows)]...)...)
		b.Attributes, b.Records = int16(codec), compress(b.Records)
		data = append(data, seal(b)...)
	}
	return data
}

func TestFramesAreBoundedAndNothingIsAllocatedPerRecord(t *testing.T) {
	const rows = 3000
	data := workloadBatches(workload.Text, rows, 10, lz4Codec, func(data []byte) []byte { return through(lz4With(lz4.BlockSizeOption(lz4.Block64Kb)), data) })
	r := path{output: newOutput(tuple.Field{Name: headersField, Type: tuple.JSON}, tuple.Field{Name: keyField, Type: tuple.String})}
	allocations := testing.AllocsPerRun(3, func() {
		position, _ := r.feed(data, 0, func(frame *tuple.Frame) {
			if joined, _ := frame.Column(0).Strings(); len(joined) > tuple.FrameBytes+1000 {
				t.Errorf("a frame has %d bytes", len(joined))
			}
		})
		if position != rows {
			t.Errorf("position %d", position)
		}
	})
	if allocations > 5 {
		t.Errorf("%v allocations for %d rows", allocations, rows)
	}
}

// The fuzzer's bytes are tried as a reply, and as the records of a batch whose checksum is right.
func FuzzDecoder(f *testing.F) {
	records := numbered("one", strings.Repeat("two", 20))
	records[0].Key, records[0].Headers = []byte("key"), []kmsg.Header{{Key: "h", Value: []byte("v")}}
	for codec := range zstdCodec + 1 {
		f.Add(compressed(codec, encodeRecords(records...)), byte(codec), byte(2))
	}
	f.Add(seal(batchOf(0, uncompressed, records...)), byte(0), byte(0))
	r := path{writer: newRowWriter([]string{"h"}), output: newOutput(
		tuple.Field{Name: headersField, Type: tuple.JSON}, tuple.Field{Name: keyField, Type: tuple.String}, tuple.Field{Name: "_header_h", Type: tuple.String})}
	f.Fuzz(func(t *testing.T, data []byte, attributes, count byte) {
		r.rejected = nil
		_, _ = r.feed(data, 0, func(*tuple.Frame) {})
		last := int64(-1)
		b := kmsg.RecordBatch{Attributes: int16(attributes), NumRecords: int32(count), LastOffsetDelta: 255, Records: data}
		position, err := r.feed(seal(b), 0, func(frame *tuple.Frame) {
			if err := frame.Validate(); err != nil {
				t.Fatal(err)
			}
			for row, offset := range frame.Column(1).Ints() {
				if offset <= last || offset > 255 || !json.Valid(frame.Column(2).Bytes(row)) {
					t.Fatalf("offset %d after %d, with the headers %s", offset, last, frame.Column(2).Bytes(row))
				}
				last = offset
			}
		})
		if err != nil || position != 256 {
			t.Fatalf("position %d, %v", position, err)
		}
	})
}

func BenchmarkDecode(b *testing.B) {
	const rows = 60_000
	with := func(codec int) func([]byte) []byte {
		return func(data []byte) []byte { return compressed(codec, data) }
	}
	smallBlocks := func(data []byte) []byte { return through(lz4With(lz4.BlockSizeOption(lz4.Block64Kb)), data) }
	for _, c := range []struct {
		name            string
		shape           workload.Shape
		perBatch, codec int
		compress        func([]byte) []byte
	}{
		{"lz4/text", workload.Text, 3000, lz4Codec, with(lz4Codec)},
		{"lz4/json", workload.JSON, 3000, lz4Codec, with(lz4Codec)},
		{"lz4/json/small_blocks", workload.JSON, 3000, lz4Codec, smallBlocks},
		{"lz4/text/one_per_batch", workload.Text, 1, lz4Codec, smallBlocks},
		{"none/text", workload.Text, 3000, uncompressed, with(uncompressed)},
		{"none/text/one_per_batch", workload.Text, 1, uncompressed, with(uncompressed)},
		{"snappy/text", workload.Text, 3000, snappyCodec, with(snappyCodec)},
		{"zstd/text", workload.Text, 3000, zstdCodec, with(zstdCodec)},
		{"gzip/text", workload.Text, 3000, gzipCodec, with(gzipCodec)},
	} {
		b.Run(c.name, func(b *testing.B) {
			data, r := workloadBatches(c.shape, rows, c.perBatch, c.codec, c.compress), path{output: newOutput()}
			b.ReportAllocs()
			for b.Loop() {
				if position, err := r.feed(data, 0, func(*tuple.Frame) {}); position != rows || len(r.rejected) > 0 {
					b.Fatal(position, err, r.rejected)
				}
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*rows), "ns/row")
		})
	}
}
