package kafka

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"unsafe"

	"github.com/segmentio/kafka-go/compress"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/downspout-go/downspout/internal/guard"
)

const (
	// A fetch asks one broker for between minFetchBytes and maxFetchBytes.
	minFetchBytes     = 16 << 10
	maxFetchBytes     = 4 << 20
	maxPartitionBytes = 1 << 20

	// leastMemory stands in for a smaller share.
	leastMemory = 256 << 10
	// leastBatchLimit spares batches of an ordinary size the piecemeal, however small the share is.
	leastBatchLimit = 1 << 20

	recordSize = int64(unsafe.Sizeof(kgo.Record{}) + unsafe.Sizeof(&kgo.Record{}))
	// firstExpansion is what a fetched byte is expected to grow to, until some have been seen.
	firstExpansion = 32
)

// errNoRoom puts off the rest of a fetch until what has been opened is emitted.
var errNoRoom = errors.New("the memory for reading ahead is full")

// A budget keeps what franz-go reads ahead within the spout's memory. franz-go opens every batch of a fetch at once,
// and a batch can grow a thousandfold. So the budget sizes the fetches by how much the last ones grew, and as the
// client's Decompressor it refuses to begin a batch once the memory is used up. It is also the client's pools.
//
// It counts by the poll, and not by what comes back to the pools, since franz-go drops some fetches unrecycled.
type budget struct {
	memory int64
	// batchLimit is the most that a batch may open to. A larger one is left to a piecemeal.
	batchLimit int

	// opened is the memory of what has not been polled yet, and held that of the last poll, until it is emitted.
	opened, held atomic.Int64
	// fetched is the bytes received since the last poll, and grown the memory that they took.
	fetched, grown atomic.Int64
	// ratio is how much the latest batch grew when it was decompressed, in percent.
	ratio atomic.Int64

	buffers slicePool[byte]
	records slicePool[kgo.Record]
}

func newBudget(memory int) *budget {
	memory = max(memory, leastMemory)
	return &budget{
		memory: int64(memory), batchLimit: max(memory/2, leastBatchLimit),
		buffers: slicePool[byte]{room: max(memory, leastBatchLimit)},
		records: slicePool[kgo.Record]{room: memory / int(recordSize)},
	}
}

// fetchSize returns how many bytes to ask each broker for. Two rounds of fetches are in memory at a time, one being
// emitted and one arriving, and a third of the memory is kept for one that grows more than was expected.
func (b *budget) fetchSize(brokers int, expansion float64) int32 {
	size := float64(b.memory) / 3 / float64(brokers) / expansion
	return int32(min(max(size, minFetchBytes), maxFetchBytes))
}

// polled moves what a poll has taken to the reader's account. That is all that had been opened when the poll began,
// or if more arrived meanwhile, the size of the records.
func (b *budget) polled(openedBefore int64, fetches kgo.Fetches) {
	var size int64
	fetches.EachPartition(func(p kgo.FetchTopicPartition) {
		for _, record := range p.Records {
			size += recordSize + int64(len(record.Key)+len(record.Value))
		}
	})
	size = max(size, openedBefore)
	b.held.Store(size)
	b.opened.Add(-min(size, b.opened.Load()))
}

func (b *budget) emitted() { b.held.Store(0) }

// expansion returns how many times its size what was fetched since the last call took in memory, or zero.
func (b *budget) expansion() float64 {
	if b.fetched.Load() == 0 {
		return 0
	}
	return float64(b.grown.Swap(0)) / float64(b.fetched.Swap(0))
}

func (b *budget) received(size int) {
	b.fetched.Add(int64(size))
	b.take(int64(size))
}

func (b *budget) take(size int64) {
	b.opened.Add(size)
	b.grown.Add(size)
}

// Decompress implements kgo.Decompressor.
func (b *budget) Decompress(src []byte, codec kgo.CompressionCodecType) (opened []byte, err error) {
	if b.held.Load()+b.opened.Load() >= b.memory {
		return nil, errNoRoom
	}
	err = guard.Call(func() error { // This runs on a goroutine of franz-go's.
		opened, err = b.inflate(src, codec)
		return err
	})
	if err != nil { // It is the one error after which franz-go waits, so that a piecemeal can read or refuse the batch.
		return nil, kgo.ErrMaxDecompress
	}
	b.take(int64(cap(opened)))
	return opened, nil
}

func (b *budget) inflate(src []byte, codecType kgo.CompressionCodecType) ([]byte, error) {
	codec := compress.Compression(codecType).Codec()
	if codec == nil {
		return nil, fmt.Errorf("compression codec %d is unknown", codecType)
	}
	stream := codec.NewReader(bytes.NewReader(src))
	defer stream.Close()
	expected := int(int64(len(src))*b.ratio.Load()/100 + bytes.MinRead)
	buffer := b.buffers.get(min(expected, maxPartitionBytes))
	for {
		n, err := stream.Read(buffer[len(buffer):cap(buffer)])
		buffer = buffer[:len(buffer)+n]
		switch {
		case len(buffer) > b.batchLimit:
			return nil, kgo.ErrMaxDecompress
		case errors.Is(err, io.EOF):
			b.ratio.Store(int64(len(buffer)) * 105 / int64(max(len(src), 1)))
			return buffer, nil
		case err != nil:
			return nil, err
		case len(buffer) == cap(buffer):
			larger := append(b.buffers.get(min(max(2*len(buffer), expected), b.batchLimit+1)), buffer...)
			b.buffers.put(buffer)
			buffer = larger
		}
	}
}

// GetDecompressBytes completes kgo.PoolDecompressBytes. franz-go leaves it to a Decompressor to call it.
func (b *budget) GetDecompressBytes([]byte, kgo.CompressionCodecType) []byte { return nil }

// PutDecompressBytes implements kgo.PoolDecompressBytes.
func (b *budget) PutDecompressBytes(buffer []byte) { b.buffers.put(buffer) }

// GetRecords implements kgo.PoolRecords.
func (b *budget) GetRecords(count int) []kgo.Record {
	records := b.records.get(count)
	b.take(int64(cap(records)) * recordSize)
	return records
}

// PutRecords implements kgo.PoolRecords.
func (b *budget) PutRecords(records []kgo.Record) { b.records.put(records) }
