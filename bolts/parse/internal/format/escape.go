package format

import (
	"bytes"
	"slices"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// closingQuote returns where the first quote from pos on is that no backslash escapes, or len(line).
func closingQuote(line []byte, pos int) int {
	for start := pos; ; pos++ {
		pos = indexFrom(line, pos, '"')
		first := pos
		for first > start && line[first-1] == '\\' {
			first--
		}
		if pos == len(line) || (pos-first)%2 == 0 {
			return pos
		}
	}
}

// unescaped returns the text of value without its escapes.
func (r *Record) unescaped(value span) span {
	if text := r.text[value.start:value.end]; bytes.IndexByte(text, '\\') >= 0 {
		return r.made(appendUnescaped(r.room(), text))
	}
	return value
}

// appendUnescaped undoes the escapes of nginx, Apache and JSON. Each of them escapes the backslash itself,
// so one never writes another's escape by chance. A backslash that starts no escape stays.
func appendUnescaped(dst, text []byte) []byte {
	dst = slices.Grow(dst, len(text)) // No escape is shorter than its meaning.
	out, from, to := dst[len(dst):][:len(text)], 0, 0
	for from < len(text) {
		if found := inWord(text, from, '\\'); found < 8 && from+8 <= len(text) { // Escapes are often close together.
			*(*[8]byte)(out[to:]) = [8]byte(text[from:])
			from, to = from+found, to+found
		} else {
			plain := copy(out[to:], text[from:indexFrom(text, from, '\\')])
			from, to = from+plain, to+plain
		}
		switch rest := text[from:]; {
		case len(rest) < 2:
			return dst[:len(dst)+to+copy(out[to:], rest)]
		case meanings[rest[1]] != 0:
			out[to], from, to = meanings[rest[1]], from+2, to+1
		default:
			read, written := putCode(out[to:], rest)
			from, to = from+read, to+written
		}
	}
	return dst[:len(dst)+to]
}

// meanings are those of the letters that can follow a backslash.
var meanings = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t', 'v': '\v'}

// putCode writes what the \x or \u escape at the start of text stands for, or else just the backslash.
func putCode(out, text []byte) (read, written int) {
	if code, ok := hexAfter(text, `\x`, 2); ok {
		out[0] = byte(code)
		return 4, 1
	}
	code, ok := hexAfter(text, `\u`, 4)
	if !ok {
		out[0] = '\\'
		return 1, 1
	}
	if utf16.IsSurrogate(code) {
		if low, ok := hexAfter(text[6:], `\u`, 4); ok && utf16.DecodeRune(code, low) != utf8.RuneError {
			return 12, utf8.EncodeRune(out, utf16.DecodeRune(code, low))
		}
	}
	return 6, utf8.EncodeRune(out, code)
}

// hexAfter reads the number that follows prefix at the start of text.
func hexAfter(text []byte, prefix string, digits int) (code rune, ok bool) {
	if len(text) < len(prefix)+digits || string(text[:len(prefix)]) != prefix {
		return 0, false
	}
	for _, b := range text[len(prefix):][:digits] {
		code = code<<4 | rune(hexValues[b])
	}
	return code, code >= 0
}

// hexValues has -1 for a byte that is no digit.
var hexValues = func() (values [256]int8) {
	for b := range values {
		values[b] = int8(strings.IndexByte("0123456789abcdef", byte(unicode.ToLower(rune(b)))))
	}
	return values
}()
