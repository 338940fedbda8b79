package checkpoint

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"iter"

	"github.com/klauspost/compress/s2"
	"golang.org/x/sync/errgroup"

	"github.com/downspout-go/downspout/tuple"
)

// A shared store is far away, so it is asked for several things at once.
const (
	sharedRequests = 16
	readAheadBytes = 64 << 20
)

// each calls do with the numbers below count, side by side if the store is shared.
func (s *Store) each(count int, do func(i int) error) error {
	if !s.shared {
		for i := range count {
			if err := do(i); err != nil {
				return err
			}
		}
		return nil
	}
	var requests errgroup.Group
	requests.SetLimit(sharedRequests)
	for i := range count {
		requests.Go(func() error { return do(i) })
	}
	return requests.Wait()
}

// Read returns a record.
func (s *Store) Read(ref *Ref) (record []byte, err error) {
	err = s.patiently(func() error {
		record, err = s.read(ref)
		return err
	})
	return record, err
}

func (s *Store) patiently(attempt func() error) error {
	if s.Retry == nil {
		return attempt()
	}
	return s.Retry(attempt)
}

func (s *Store) read(ref *Ref) ([]byte, error) {
	name := recordsFolder + "/" + ref.blobName()
	data, err := s.blobs.Get(name, ref.Offset, ref.storedSize())
	if errors.Is(err, fs.ErrNotExist) || err == nil && (len(data) != ref.storedSize() || crc32.Checksum(data, castagnoli) != ref.CRC) {
		return nil, fmt.Errorf("the record at byte %d of %s is %w", ref.Offset, name, ErrDamaged)
	}
	if err != nil || ref.Compressed == 0 {
		return data, err
	}
	return s2.Decode(nil, data)
}

// A Record is the result of reading a Ref.
type Record struct {
	Ref  *Ref
	Data []byte
	Err  error
}

// Frame decodes the record. If it has the fields of like, which may be nil, it shares that schema.
func (r Record) Frame(like *tuple.Schema) (*tuple.Frame, error) {
	if r.Err != nil {
		return nil, r.Err
	}
	return tuple.Decode(r.Data, like)
}

// ReadAll reads records in order.
func (s *Store) ReadAll(refs []*Ref) iter.Seq[Record] {
	return func(yield func(Record) bool) {
		for rest := refs; len(rest) > 0; {
			var ahead []Record
			for size := 0; len(rest) > 0 && size < readAheadBytes && (s.shared || ahead == nil); rest = rest[1:] {
				ahead, size = append(ahead, Record{Ref: rest[0]}), size+rest[0].Size
			}
			err := s.patiently(func() error {
				return s.each(len(ahead), func(i int) error {
					ahead[i].Data, ahead[i].Err = s.read(ahead[i].Ref)
					return unless(ahead[i].Err, ErrDamaged)
				})
			})
			for _, record := range ahead {
				if err != nil {
					record.Data, record.Err = nil, err
				}
				if !yield(record) {
					return
				}
			}
		}
	}
}
