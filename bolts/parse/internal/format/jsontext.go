package format

import (
	"bytes"
	"encoding/json"
	"slices"

	"github.com/downspout-go/downspout/tuple"
)

// An Item is the place of one item in a JSON array.
type Item struct{ value span }

// In returns the item of array. Text with escapes is made in scratch.
func (i Item) In(array []byte, scratch *[]byte) ([]byte, Kind) {
	text := array[i.value.start:i.value.end]
	if i.value.kind == Text && bytes.IndexByte(text, '\\') >= 0 {
		*scratch = appendUnescaped((*scratch)[:0], text)
		text = *scratch
	}
	return text, i.value.kind
}

// Items appends the items of text to items, if text is a JSON array and nothing else.
func Items(items []Item, text []byte) ([]Item, bool) {
	pos := skipSpace(text, 0)
	if pos == len(text) || text[pos] != '[' {
		return items, false
	}
	s := jsonScanner{line: text}
	pos = s.array(pos, nil, 1, &items)
	return items, pos != failed && skipSpace(text, pos) == len(text)
}

// IsDocument reports whether text is one JSON object or array, however many lines it takes.
func IsDocument(text []byte) bool {
	pos := skipSpace(text, 0)
	if pos == len(text) || text[pos] != '{' && text[pos] != '[' {
		return false
	}
	s := jsonScanner{line: text, keyCount: -len(text)} // Keys are counted later, by event.
	_, pos = s.value(pos, &unwanted, 0)
	return pos != failed && skipSpace(text, pos) == len(text)
}

// AppendJSON appends a value as strict JSON.
func AppendJSON(dst, text []byte, kind Kind) []byte {
	switch {
	case kind == True:
		return append(dst, "true"...)
	case kind < Text || IsDash(text):
		return append(dst, "null"...)
	case kind == Text:
		return tuple.AppendQuoted(dst, text)
	case kind == Valid || isCount(text) || json.Valid(text):
		return append(dst, text...)
	}
	return appendMended(dst, text)
}

func isCount(text []byte) bool {
	return text[0] != '0' && !slices.ContainsFunc(text, func(b byte) bool { return !isDigit(b) })
}

// appendMended appends what the scanner accepts and strict JSON does not.
func appendMended(dst, text []byte) []byte {
	for pos := 0; pos < len(text); {
		end := pos + 1
		switch b := text[pos]; {
		case b == '"':
			end = closingQuote(text, end) + 1
			start := len(dst)
			dst = appendUnescaped(dst, text[pos+1:end-1])
			plain := len(dst)
			dst = tuple.AppendQuoted(dst, dst[start:])
			dst = append(dst[:start], dst[plain:]...)
		case b == 't' || b == 'n' || b == 'f':
			if end += len("rue"); b == 'f' {
				end++
			}
			dst = append(dst, text[pos:end]...)
		case isNumeric[b]:
			end = numberEnd(text, pos)
			kind := Text
			if json.Valid(text[pos:end]) {
				kind = Valid
			}
			dst = AppendJSON(dst, text[pos:end], kind)
		case b > ' ':
			dst = append(dst, b)
		}
		pos = end
	}
	return dst
}
