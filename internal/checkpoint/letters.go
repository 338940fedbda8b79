package checkpoint

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io/fs"
	"slices"
	"strconv"
	"strings"
)

const (
	lettersFolder = "dead-letters"
	replayName    = "replay-request"
	// LetterPosition is the key of the last file that the stream of dead letters has emitted.
	LetterPosition = "dead letters"
)

// A file of dead letters outlives manifests, so each of its records describes itself: this mark, which ends
// in the version of this framing, then size:uint32, crc:uint32 and the bytes. After damage, reading resumes at the next mark.
var letterMark = []byte{0xD5, 'D', 'L', 1}

const letterHeaderSize = 12

// Letters are the records of one file of dead letters.
type Letters struct {
	parts [][]byte
	// Size is the length of the file.
	Size int
}

// Add adds the record made of parts.
func (l *Letters) Add(parts ...[]byte) {
	size := sizeOf(parts)
	header := binary.LittleEndian.AppendUint32(slices.Clone(letterMark), uint32(size))
	header = binary.LittleEndian.AppendUint32(header, checksum(parts))
	l.parts = append(append(l.parts, header), parts...)
	l.Size += letterHeaderSize + size
}

// LettersAhead returns a function that writes letters now, so that their memory can go. It may be called again after
// an error. The letters count once a draft that was made after they were written is saved.
func (s *Store) LettersAhead(letters Letters) (write func() error) {
	id := s.lastID.Add(1)
	return func() error { return s.putLetters(id, letters) }
}

func (s *Store) putLetters(id uint64, letters Letters) error {
	if letters.Size == 0 || s.volatile {
		return nil
	}
	return s.blobs.Put(letterFileOf(id).path(), Parts(letters.parts...))
}

// ReadLetters returns a file's good records, with ErrDamaged if there were others. A file that has been
// dropped meanwhile has none.
func (s *Store) ReadLetters(file LetterFile) (records [][]byte, err error) {
	data, err := s.blobs.Get(file.path(), 0, Whole)
	if err != nil {
		return nil, unless(err, fs.ErrNotExist)
	}
	for len(data) > 0 {
		if record, ok := firstLetters(data); ok {
			records, data = append(records, record), data[letterHeaderSize+len(record):]
			continue
		}
		err = fmt.Errorf("a record in %s is %w", file.path(), ErrDamaged)
		next := bytes.Index(data[1:], letterMark)
		if next < 0 {
			break
		}
		data = data[1+next:]
	}
	return records, err
}

func firstLetters(data []byte) ([]byte, bool) {
	if len(data) < letterHeaderSize || !bytes.HasPrefix(data, letterMark) {
		return nil, false
	}
	size, sum, rest := int(binary.LittleEndian.Uint32(data[4:])), binary.LittleEndian.Uint32(data[8:]), data[letterHeaderSize:]
	if size > len(rest) {
		return nil, false
	}
	return rest[:size], crc32.Checksum(rest[:size], castagnoli) == sum
}

// ReplaceLetters gives a file other contents, or deletes it if there are none.
func (s *Store) ReplaceLetters(file LetterFile, letters Letters) error {
	if letters.Size > 0 {
		return s.blobs.Put(file.path(), Parts(letters.parts...))
	}
	if err := s.blobs.Delete(file.path()); err != nil {
		return err
	}
	return s.blobs.Sync(lettersFolder)
}

// A ReplayRequest asks the engine that owns the store to replay dead letters. The zero value asks for nothing.
type ReplayRequest struct {
	// Through is the last checkpoint whose letters are meant.
	Through uint64
	// Filter chooses among them. It is the engine's to read.
	Filter string
}

// RequestReplay leaves a request, in place of any other.
func (s *Store) RequestReplay(request ReplayRequest) error {
	return s.blobs.Put(replayName, Parts(fmt.Appendf(nil, "%d\n%s", request.Through, request.Filter)))
}

// ReplayRequest returns the request that was left.
func (s *Store) ReplayRequest() (request ReplayRequest, err error) {
	text, err := s.blobs.Get(replayName, 0, Whole)
	if err != nil {
		return request, unless(err, fs.ErrNotExist)
	}
	through, filter, _ := strings.Cut(string(text), "\n")
	request.Filter = filter
	request.Through, err = strconv.ParseUint(through, 10, 64)
	return request, err
}

// EndReplay withdraws the request.
func (s *Store) EndReplay() error { return s.blobs.Delete(replayName) }

func checksum(parts [][]byte) (sum uint32) {
	for _, part := range parts {
		sum = crc32.Update(sum, castagnoli, part)
	}
	return sum
}
