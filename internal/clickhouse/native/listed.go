package native

import (
	"encoding/binary"
	"strings"

	"github.com/downspout-go/downspout/tuple"
)

// parseInMap is parse for the keys or the values of a Map, at any depth. Elsewhere the server takes plain
// values for a LowCardinality column, but in a Map it does so only from 26.7.
func parseInMap(name string, nullsFilled bool) (*Encoder, error) {
	inner, found := strings.CutPrefix(name, "LowCardinality(")
	switch {
	case !found:
		return parseWith(parseInMap, name, nullsFilled)
	case inner == "String)":
		return newDictionary(), nil
	}
	encoder, err := parse(name, nullsFilled)
	if err != nil {
		return nil, err
	}
	list := &listed{entries: encoder.body}
	if optional, nullable := encoder.body.(*nullables); nullable {
		list.entries, list.nulls = optional.inner, optional.inner.Nulls
	}
	list.null = tuple.NewColumn(tuple.Field{Type: encoder.Field})
	list.null.AppendNull()
	encoder.Wire = name
	encoder.prefix = binary.LittleEndian.AppendUint64(nil, dictionaryVersion)
	encoder.body = list
	return encoder, nil
}

// listed holds LowCardinality values of any type, as a dictionary with an entry for each. The server finds the
// equal ones. Entry 0 stands for null.
type listed struct {
	entries body
	nulls   func(*tuple.Column) []bool // nil unless the type is Nullable
	null    *tuple.Column
	keys    []uint32
}

func (l *listed) Add(values *tuple.Column, reject Reject) {
	if values.Len() == 0 {
		return
	}
	if len(l.keys) == 0 {
		l.entries.Add(l.null, func(int, error) {}) // No value refers to it unless the type is Nullable.
	}
	l.entries.Add(values, reject)
	var nulls []bool
	if l.nulls != nil {
		nulls = l.nulls(values)
	}
	for row := range values.Len() {
		key := uint32(len(l.keys) + 1)
		if row < len(nulls) && nulls[row] {
			key = 0
		}
		l.keys = append(l.keys, key)
	}
}

func (l *listed) Reset() {
	l.entries.Reset()
	l.keys = l.keys[:0]
}

func (l *listed) write(w *Writer) {
	if len(l.keys) == 0 {
		return
	}
	const sizeLog = 2
	w.bytes(memory([]uint64{ownDictionary | sizeLog, uint64(len(l.keys) + 1)}))
	l.entries.write(w)
	w.bytes(memory([]uint64{uint64(len(l.keys))}))
	w.bytes(memory(l.keys))
}
