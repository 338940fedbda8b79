package format

import (
	"bytes"
	"fmt"
	"slices"
)

// A Header is the line that names the columns of the lines after it, with its offset in its partition.
// The zero Header stands for none, or for the format's usual columns.
type Header struct {
	Text   string `json:"text"`
	Offset int64  `json:"offset"`
}

// UseHeader gives a Headed layout's record the latest header of the message that is to be scanned, and
// the message's offset. A header does not apply to what came before it.
func (r *Record) UseHeader(header Header, offset int64) {
	r.sameMessage = offset == r.offset
	if r.header, r.offset = header, offset; offset < header.Offset {
		r.header = Header{}
	}
}

// Header returns the header in force, after a Scan that returned NewHeader.
func (r *Record) Header() Header { return r.header }

func (r *Record) setHeader(text string) (Fit, error) {
	if text != r.header.Text {
		r.header = Header{text, r.offset}
	}
	return NewHeader, nil
}

// A table reads lines whose values are named by their place.
type table struct {
	header   string // the one that columns are made from
	columns  []member
	stops    []int
	cells    []span
	expected string
	mismatch mismatch
}

func (t *table) setColumns(r *Record, header string, names []string) {
	t.header, t.columns = header, t.columns[:0]
	t.expected = fmt.Sprintf("%d values, as the header has", len(names))
	for i, name := range names {
		plain := FieldName(name)
		if plain == "" {
			plain = fmt.Sprintf("column_%d", i+1)
		}
		slot := r.slotOf(plain)
		if asWritten, wanted := r.layout.keys[name]; wanted {
			slot = asWritten
		}
		t.columns = append(t.columns, member{name: plain, slot: slot})
	}
}

// split finds the cells of line. With quotes, a cell may be in them, and then doubles its own.
func (t *table) split(r *Record, line []byte, separator byte, quotes bool) error {
	t.stops = appendStops(t.stops[:0], line, separator)
	t.cells = t.cells[:0]
	for stops, pos := t.stops, 0; len(stops) > 0 && len(t.cells) <= MaxKeys; stops = stops[1:] {
		if stops, pos = t.plainCells(line, stops, pos); len(stops) == 0 {
			break
		}
		end := stops[0]
		for pos < end && line[pos] == ' ' {
			pos++
		}
		switch {
		case end < pos: // It was in quotes.
			continue
		case pos == end && separator == ' ' && end < len(line): // Several spaces count as one.
		case pos < end && line[pos] == '"' && quotes:
			var cell span
			for cell, end = quotedCell(r, line, pos); end < len(line) && line[end] == ' ' && separator != ' '; {
				end++
			}
			if end > len(line) || end < len(line) && line[end] != separator {
				return t.mismatch.set(r, line, pos, "a value that ends with its closing quote, on the same line")
			}
			t.cells = append(t.cells, cell)
		default:
			t.cells = append(t.cells, textAt(pos, pos+len(bytes.TrimRight(line[pos:end], " "))))
		}
		pos = end + 1
	}
	if len(t.cells) > MaxKeys {
		return t.mismatch.set(r, line, int(t.cells[MaxKeys].start), tooManyKeys)
	}
	return nil
}

// plainCells is the quick way through the cells from pos on. It returns the stops and the start of the first
// that may be empty, in quotes or padded.
func (t *table) plainCells(line []byte, stops []int, pos int) ([]int, int) {
	most := min(len(stops), MaxKeys-len(t.cells))
	cells := slices.Grow(t.cells, most)
	free, count := cells[len(cells):][:most], 0
	for i, end := range stops[:most] {
		if pos >= end || line[pos] <= '"' || line[end-1] == ' ' {
			break
		}
		free[i], pos, count = textAt(pos, end), end+1, i+1
	}
	t.cells = cells[:len(cells)+count]
	return stops[count:], pos
}

// quotedCell returns the cell whose quote is at pos and where it ends, which is past the line if it is not closed.
func quotedCell(r *Record, line []byte, pos int) (span, int) {
	end, doubled := indexFrom(line, pos+1, '"'), false
	for ; end+1 < len(line) && line[end+1] == '"'; doubled = true {
		end = indexFrom(line, end+2, '"')
	}
	if !doubled {
		return textAt(pos+1, end), end + 1
	}
	buffer := r.room()
	for rest := line[pos+1 : end]; len(rest) > 0; {
		quote := min(indexFrom(rest, 0, '"')+1, len(rest))
		buffer, rest = append(buffer, rest[:quote]...), bytes.TrimPrefix(rest[quote:], []byte(`"`))
	}
	return r.made(buffer), end + 1
}

// filled returns the number of cells up to the last that holds something.
func (t *table) filled() int {
	count := len(t.cells)
	for count > 0 && t.cells[count-1].start == t.cells[count-1].end {
		count--
	}
	return count
}

// store gives the cells to the first count columns.
func (t *table) store(r *Record, line []byte, count int) (Fit, error) {
	if len(t.cells) < count {
		return 0, t.mismatch.set(r, line, len(line), t.expected)
	}
	cells, columns, spans := t.cells[:count], t.columns[:count], r.spans
	for i := range cells {
		if slot := columns[i].slot; slot != noSlot {
			spans[slot] = cells[i]
		}
	}
	for i := 0; i < count && r.layout.gathers; i++ {
		r.members = append(r.members, member{columns[i].name, columns[i].slot, cells[i]})
	}
	if t.filled() > count {
		r.Reached = min(int(t.cells[count].start), len(line))
		return Longer, nil
	}
	return Exact, nil
}
