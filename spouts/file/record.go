package file

import (
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"strconv"
	"strings"

	"github.com/downspout-go/downspout/topology"
)

// A record is what the state keeps of one file: the text that was read, and hints of where that text was.
// The hints only choose among files that have the text; none of them makes a file be skipped, but for the stamp.
type record struct {
	mark
	tail tail
	hints
	// series is the tuple.Source.Series of the text, wherever it is moved. A record of the first release has none.
	series uint64

	// path is kept only while the file is followed and may get more lines.
	path string
	// goneAt is when no file was found to have the text any more, in Unix seconds, or zero.
	goneAt int64

	key     string   // of its position, once it is saved
	owner   *logFile // nil while no file is known to have the text
	missing bool     // it had no owner at the end of the last round
}

// hints are short hashes. A record of the first release has none, and they are zero.
type hints struct {
	File, Name, Folder uint32
	// Stamp is that of the file when the record came to cover all of it, or zero.
	Stamp uint32
	Flags flags
}

type flags uint8

const (
	// repeated says that the text was counted as another file's, which this one only repeats.
	repeated flags = 1 << iota
	// left says that nothing more was to be written to the file.
	left
)

func (r *record) is(flag flags) bool { return r.Flags&flag != 0 }

func (r *record) set(flag flags, on bool) {
	r.Flags &^= flag
	if on {
		r.Flags |= flag
	}
}

// A packedRecord is the key of a record's position, in base64 after keyPrefix. The position's offset is the size
// of the text. The key of the first release was the head and the sum, in hexadecimal.
type packedRecord struct {
	Head   uint32
	Sum    uint64
	Tail   tail
	Hints  hints
	Series uint64
}

const (
	keyPrefix       = "2:"
	firstReleaseKey = "%016x%016x"
	pathNote        = "at "
	goneNote        = "gone "
)

func (r *record) position() (key string, position topology.Position) {
	packed, _ := binary.Append(nil, binary.LittleEndian, packedRecord{r.head, r.sum, r.tail, r.hints, r.series}) // Its size is fixed.
	position.Offset = r.size
	switch {
	case r.goneAt != 0:
		position.Note = goneNote + strconv.FormatInt(r.goneAt, 10)
	case r.path != "":
		position.Note = pathNote + r.path
	}
	return keyPrefix + base64.RawStdEncoding.EncodeToString(packed), position
}

// recordOf returns nil for a position that is no record.
func recordOf(key string, position topology.Position) *record {
	r := &record{key: key, mark: mark{size: position.Offset}}
	text, isPacked := strings.CutPrefix(key, keyPrefix)
	if !isPacked {
		var head uint64
		if _, err := fmt.Sscanf(key, firstReleaseKey, &head, &r.sum); err != nil {
			return nil
		}
		r.head = uint32(head)
		return r
	}
	var packed packedRecord
	if binary.Read(base64.NewDecoder(base64.RawStdEncoding, strings.NewReader(text)), binary.LittleEndian, &packed) != nil {
		return nil
	}
	r.head, r.sum = packed.Head, packed.Sum
	r.tail = packed.Tail
	r.hints = packed.Hints
	r.series = packed.Series
	if path, found := strings.CutPrefix(position.Note, pathNote); found {
		r.path = path
	} else if at, found := strings.CutPrefix(position.Note, goneNote); found {
		r.goneAt, _ = strconv.ParseInt(at, 10, 64)
	}
	return r
}
