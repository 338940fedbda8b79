package checkpoint

import (
	"encoding/binary"
	"fmt"
	"iter"
	"slices"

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

// StateRecords reads those of a state's records that may have any of the wanted key groups.
func (s *Store) StateRecords(state State, wanted []int) iter.Seq[Record] {
	return s.ReadAll(slices.DeleteFunc(slices.Clone(state.Records), func(ref *Ref) bool {
		has, known := s.groupsIn.Load(*ref)
		return known && !slices.ContainsFunc(wanted, func(group int) bool { return has.(*[topology.KeyGroups]bool)[group] })
	}))
}

// VisitGroups visits the key groups in one of a state's records, except those that have been saved in full since.
func (s *Store) VisitGroups(state State, r Record, visit func(group int, data []byte) error) error {
	record, err := r.Data, r.Err
	var has [topology.KeyGroups]bool
	for err == nil && len(record) > 0 {
		if len(record) < groupHeaderSize || int(binary.LittleEndian.Uint32(record[1:])) > len(record)-groupHeaderSize {
			return fmt.Errorf("a key group in %s is %w", r.Ref.blobName(), ErrDamaged)
		}
		group, end := int(record[0]), groupHeaderSize+int(binary.LittleEndian.Uint32(record[1:]))
		if has[group] = r.Ref.Checkpoint >= state.Since[group]; has[group] {
			err = visit(group, record[groupHeaderSize:end])
		}
		record = record[end:]
	}
	if err == nil {
		s.groupsIn.Store(*r.Ref, &has)
	}
	return err
}
