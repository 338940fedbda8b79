package format

import "bytes"

func logfmt() *Layout {
	l := newKeyed()
	l.newScanner = func() scanner { return &logfmtScanner{} }
	return l.open()
}

// A logfmtScanner reads key=value pairs. A value with spaces is in quotes, and a key alone is true.
type logfmtScanner struct {
	keyMemory
	mismatch mismatch
}

func (s *logfmtScanner) scan(r *Record, line []byte) (Fit, error) {
	set := s.root()
	k, escaped := &set.start, bytes.IndexByte(line, '\\') >= 0
	for count, pos := 0, skipSpace(line, 0); pos < len(line); count, pos = count+1, skipSpace(line, pos) {
		if count == MaxKeys {
			return 0, s.mismatch.set(r, line, pos, tooManyKeys)
		}
		if next := k.next; next != nil && next.lead.at(line, pos) {
			k, pos = next, pos+len(next.lead.text)
		} else {
			end := pos
			for end < len(line) && line[end] > ' ' && line[end] != '=' && line[end] != '"' {
				end++
			}
			// Prose would pass for keys alone, so the first key needs a value.
			alone := end == len(line) || line[end] <= ' '
			if end == pos || alone && count == 0 || !alone && line[end] != '=' {
				return 0, s.mismatch.set(r, line, pos, "key=value")
			}
			k.next = s.learn(r, set, line[pos:end], "", "=")
			if k, pos = k.next, end; alone {
				r.put(k.name, k.slot, span{kind: True})
				continue
			}
			pos++
		}
		if pos == len(line) || line[pos] != '"' {
			end := indexNear(line, pos, ' ')
			r.put(k.name, k.slot, textAt(pos, end))
			pos = end
			continue
		}
		end := closingQuote(line, pos+1)
		if end == len(line) {
			return 0, s.mismatch.set(r, line, end, "a closing quote")
		}
		value := textAt(pos+1, end)
		if escaped {
			value = r.unescaped(value)
		}
		r.put(k.name, k.slot, value)
		pos = end + 1
	}
	return Exact, nil
}
