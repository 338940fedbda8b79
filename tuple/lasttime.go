package tuple

import (
	"bytes"
	"time"
)

// A lastTime saves parsing: neighbouring log lines mostly have the same time, up to its fraction of a second.
type lastTime struct {
	text     []byte
	zone     *time.Location
	from, to int   // the digits of the fraction, if text has one
	unit     int64 // of the last of them
	nanos    int64 // without the fraction
}

func (l *lastTime) parse(text []byte, zone *time.Location) (int64, error) {
	if len(text) == len(l.text) && zone == l.zone && string(text[:l.from]) == string(l.text[:l.from]) {
		if l.from == len(text) {
			return l.nanos, nil
		}
		if fraction, ok := digits(text[l.from:l.to]); ok && string(text[l.to:]) == string(l.text[l.to:]) {
			return l.nanos + int64(fraction)*l.unit, nil
		}
	}
	nanos, err := parseTime(text, zone)
	if err != nil {
		return 0, err
	}
	*l = lastTime{text: append(l.text[:0], text...), zone: zone, unit: int64(time.Second), nanos: nanos}
	l.from, l.to = fractionOf(text)
	for _, digit := range text[l.from:l.to] {
		l.unit /= 10
		l.nanos -= int64(digit-'0') * l.unit
	}
	return nanos, nil
}

// fractionOf returns where the one to nine digits after the seconds of a valid time are, or its end.
func fractionOf(text []byte) (from, to int) {
	point := bytes.LastIndexByte(text, '.')
	to = point + 1
	for to < len(text) && text[to]-'0' <= 9 {
		to++
	}
	_, isCount := digits(text[:max(point, 0)])
	afterClock := point >= 6 && text[point-3] == ':' && text[point-6] == ':'
	afterUnixSeconds := isCount && point == 10 && text[0] < '9' && to == len(text)
	if count := to - point - 1; count < 1 || count > 9 || !afterClock && !afterUnixSeconds {
		return len(text), len(text)
	}
	return point + 1, to
}

// repeats takes the times that are spelt just as the last one was.
func (l *lastTime) repeats(words []uint64, text []byte, from, to []uint32, zone *time.Location) int {
	if zone != l.zone || l.from != len(l.text) || len(l.text) == 0 {
		return 0
	}
	for i, start := range from {
		if int(to[i])-int(start) != len(l.text) || string(text[start:to[i]]) != string(l.text) {
			return i
		}
		words[i] = uint64(l.nanos)
	}
	return len(from)
}
