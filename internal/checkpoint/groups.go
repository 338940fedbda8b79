package checkpoint

import (
	"encoding/binary"
	"fmt"

	"github.com/downspout-go/downspout/topology"
)

// AppendGroup adds to a record of keyed state what write appends for a key group, if anything, as
// group:byte size:uint32 bytes.
func AppendGroup(record []byte, group int, write func(dst []byte, group int) []byte) []byte {
	start := len(record)
	record = write(append(record, byte(group), 0, 0, 0, 0), group)
	size := len(record) - start - groupHeaderSize
	if binary.LittleEndian.PutUint32(record[start+1:], uint32(size)); size == 0 {
		return record[:start]
	}
	return record
}

const groupHeaderSize = 5

// A byte holds the number of any key group.
const _ = byte(topology.KeyGroups - 1)

// ReadGroups visits the key groups in one of a state's records, except those that have been saved in full since.
func (s *Store) ReadGroups(state State, ref *Ref, visit func(group int, data []byte) error) error {
	record, err := s.Read(ref)
	for err == nil && len(record) > 0 {
		if len(record) < groupHeaderSize || int(binary.LittleEndian.Uint32(record[1:])) > len(record)-groupHeaderSize {
			return fmt.Errorf("a key group in %s is %w", ref.blobName(), ErrDamaged)
		}
		group, end := int(record[0]), groupHeaderSize+int(binary.LittleEndian.Uint32(record[1:]))
		if ref.Checkpoint >= state.Since[group] {
			err = visit(group, record[groupHeaderSize:end])
		}
		record = record[end:]
	}
	return err
}
