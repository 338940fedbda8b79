package format

import (
	"bytes"
	"net/netip"
	"slices"
)

// IsPlainAddress reports whether text is digits and dots, and so has no port, list or socket's name to take off.
func IsPlainAddress(text []byte) bool {
	if len(text) > 16 || cap(text) < 16 || len(text) == 0 || !isDigit(text[0]) {
		return false
	}
	inFirst := notDotted(wordAt(text, 0)) << (64 - 8*min(len(text), 8))
	inSecond := notDotted(wordAt(text, 8)) << (128 - 8*len(text))
	return inFirst|inSecond == 0
}

// notDotted sets the top bit of the first byte of word that is not from '.' to '9', and perhaps those of later bytes.
func notDotted(word uint64) uint64 {
	return (word | (word - lowBits*'.') | (word + lowBits*(0x7f-'9'))) & highBits
}

// ClientAddress returns the client in what a server logs for it, or nil if the client has no address. Of a list,
// which a trusted proxy passes on, the client is the first.
func ClientAddress(text []byte) []byte {
	first := bytes.TrimLeft(text, `[" `) // A list may be an array, as JSON or Go writes one.
	if end := bytes.IndexAny(first, `]", `); end >= 0 {
		first = first[:end]
	}
	if len(first) == 0 {
		return nil
	}
	return BareAddress(first)
}

// BareAddress takes the port and the brackets off an address. It returns nil for a Unix socket.
func BareAddress(text []byte) []byte {
	if len(text) > 1 && text[0] == '/' && (isDigit(text[1]) || text[1] == '[') { // Java writes /192.0.2.1:80.
		text = text[1:]
	}
	colon := bytes.LastIndexByte(text, ':')
	switch {
	case string(text) == "unix", string(text) == "@", bytes.HasPrefix(text, []byte("unix:")):
		return nil
	case len(text) > 2 && text[0] == '[' && bytes.IndexByte(text, ']') > 0:
		return text[1:indexFrom(text, 1, ']')]
	case colon <= 0 || colon == len(text)-1 || slices.ContainsFunc(text[colon+1:], func(b byte) bool { return !isDigit(b) }):
		return text
	case bytes.IndexByte(text, ':') == colon, bytes.IndexByte(text[:colon], '.') >= 0:
		return text[:colon]
	case len(text)-colon-1 > len("ffff"):
		// With no brackets, a port can be told from an IPv6 address's last group only if it is too long to be one.
		if _, err := netip.ParseAddr(string(text[:colon])); err == nil {
			return text[:colon]
		}
	}
	return text
}

// isInAddress is true of the bytes that IPv4 and IPv6 addresses are written with.
func isInAddress(b byte) bool { return isDigit(b) || b == '.' || b == ':' || b|0x20-'a' <= 'f'-'a' }
