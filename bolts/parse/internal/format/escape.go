package format

import (
	"bytes"
	"strings"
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
	const letters, meanings = `"\/bfnrtv`, "\"\\/\b\f\n\r\t\v"
	for {
		i := bytes.IndexByte(text, '\\')
		if i < 0 || i == len(text)-1 {
			return append(dst, text...)
		}
		dst, text = append(dst, text[:i]...), text[i:]
		if letter := strings.IndexByte(letters, text[1]); letter >= 0 {
			dst, text = append(dst, meanings[letter]), text[2:]
		} else if code, ok := hexAfter(text, `\x`, 2); ok {
			dst, text = append(dst, byte(code)), text[4:]
		} else if code, ok := hexAfter(text, `\u`, 4); ok {
			text = text[6:]
			if low, ok := hexAfter(text, `\u`, 4); ok && utf16.DecodeRune(code, low) != utf8.RuneError {
				code, text = utf16.DecodeRune(code, low), text[6:]
			}
			dst = utf8.AppendRune(dst, code)
		} else {
			dst, text = append(dst, '\\'), text[1:]
		}
	}
}

// hexAfter reads the number that follows prefix at the start of text.
func hexAfter(text []byte, prefix string, digits int) (code rune, ok bool) {
	if len(text) < len(prefix)+digits || string(text[:len(prefix)]) != prefix {
		return 0, false
	}
	for _, b := range text[len(prefix):][:digits] {
		switch {
		case isDigit(b):
			code = code<<4 | rune(b-'0')
		case b|0x20-'a' < 6:
			code = code<<4 | rune(b|0x20-'a'+10)
		default:
			return 0, false
		}
	}
	return code, true
}
