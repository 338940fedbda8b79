package relay

import (
	"bytes"
	"slices"
	"strings"
	"unicode"

	"github.com/tidwall/gjson"
)

// Scrub keeps keys out of tuple.ExtraField wherever they are in it, and however they are spelt: X-Real-IP is x_real_ip.
func (l *Layout) Scrub(names ...string) {
	for _, name := range names {
		l.scrubbed = append(l.scrubbed, folded(name))
	}
}

// folded returns the letters and digits of a key, in lower case.
func folded(key string) string {
	return strings.Map(func(c rune) rune {
		if !unicode.IsLetter(c) && !unicode.IsDigit(c) {
			return -1
		}
		return unicode.ToLower(c)
	}, key)
}

// appendWithout appends a JSON value without the given keys at its top, and without the scrubbed ones at any depth.
func (l *Layout) appendWithout(dst []byte, value gjson.Result, keys []string) []byte {
	isArray := value.IsArray()
	if !isArray && !value.IsObject() || keys == nil && l.scrubbed == nil {
		return append(dst, value.Raw...)
	}
	dst = append(dst, value.Raw[0])
	for key, item := range value.ForEach {
		if !isArray {
			if slices.Contains(keys, key.Str) || l.scrubbed != nil && slices.Contains(l.scrubbed, folded(key.Str)) {
				continue
			}
			dst = append(append(dst, key.Raw...), ':')
		}
		dst = append(l.appendWithout(dst, item, nil), ',')
	}
	dst = bytes.TrimSuffix(dst, []byte(","))
	if isArray {
		return append(dst, ']')
	}
	return append(dst, '}')
}
