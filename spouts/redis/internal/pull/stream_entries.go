package pull

import (
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/downspout-go/downspout/internal/resp"
	"github.com/downspout-go/downspout/spouts/redis/internal/rows"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// An entryID is a stream entry's two numbers: by default a time in milliseconds, and a count within it.
type entryID struct{ time, count uint64 }

// parseID reads an id that Redis wrote. No text is the id before all others.
func parseID[T string | []byte](text T) (id entryID) {
	i := 0
	for ; i < len(text) && text[i] != '-'; i++ {
		id.time = 10*id.time + uint64(text[i]-'0')
	}
	for i++; i < len(text); i++ {
		id.count = 10*id.count + uint64(text[i]-'0')
	}
	return id
}

func (p properties) id(name string) entryID { return parseID(p[name]) }

func (id entryID) String() string {
	return strconv.FormatUint(id.time, 10) + "-" + strconv.FormatUint(id.count, 10)
}

func (id entryID) before(other entryID) bool {
	return id.time < other.time || id.time == other.time && id.count < other.count
}

func (id entryID) offset() int64 {
	const perTime = 1_000_000
	if id.count >= perTime || id.time >= math.MaxInt64/perTime {
		return rows.NoOffset
	}
	return int64(id.time*perTime + id.count)
}

// addedAt returns when Redis added the entry, or the zero time if its writer chose an id that is no such time.
func (id entryID) addedAt() time.Time {
	const year2001 = 1e12
	if id.time < year2001 || id.time > uint64(time.Now().UnixMilli()) {
		return time.Time{}
	}
	return time.UnixMilli(int64(id.time))
}

// entries turns stream entries into messages.
type entries struct {
	field  string
	object []byte
}

// read adds the next entry to a page, unless it has been removed from the stream.
func (e *entries) read(r *resp.Reader, p *page) (id entryID, exists bool) {
	r.Array()
	text, _ := r.Bytes()
	id = parseID(text)
	fields := r.Array() / 2
	if fields <= 0 {
		return id, false
	}
	e.object = e.object[:0]
	fits := true
	for i := 0; i < fields && r.Err() == nil; i++ {
		name, wholeName := r.Bytes()
		if e.field == "" && fields == 1 || e.field != "" && string(name) == e.field {
			if value, whole := r.Bytes(); whole {
				p.add(value, id.offset())
			} else {
				p.reject(value, id.offset(), rows.ErrOversize)
			}
			r.Skip(2 * (fields - i - 1))
			return id, true
		}
		e.append(',', name)
		value, whole := r.Bytes()
		e.append(':', value)
		fits = fits && wholeName && whole
	}
	if r.Err() != nil {
		return id, true
	}
	e.object[0] = '{'
	e.object = append(e.object, '}')
	switch {
	case !fits || len(e.object) > topology.MaxMessageSize:
		p.reject(e.object[:min(len(e.object), resp.HeadSize)], id.offset(), rows.ErrOversize)
	case e.field != "":
		p.reject(e.object, id.offset(), fmt.Errorf("entry %s has no field %q", id, e.field))
	default:
		p.add(e.object, id.offset())
	}
	return id, true
}

func (e *entries) append(separator byte, text []byte) {
	if len(e.object) <= topology.MaxMessageSize {
		e.object = tuple.AppendQuoted(append(e.object, separator), text)
	}
}
