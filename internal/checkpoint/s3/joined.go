package s3

import (
	"io"
	"slices"
)

// joined reads parts as one run of bytes, without a copy of them all.
type joined struct {
	parts [][]byte
	ends  []int64
}

func newJoined(parts [][]byte) joined {
	j := joined{parts: parts, ends: make([]int64, len(parts)+1)}
	for i, part := range parts {
		j.ends[i+1] = j.ends[i] + int64(len(part))
	}
	return j
}

func (j joined) size() int64 { return j.ends[len(j.parts)] }

func (j joined) ReadAt(p []byte, offset int64) (n int, err error) {
	after, _ := slices.BinarySearch(j.ends, offset+1)
	for i := after - 1; i < len(j.parts) && n < len(p); i++ {
		n += copy(p[n:], j.parts[i][offset+int64(n)-j.ends[i]:])
	}
	if n < len(p) {
		return n, io.EOF
	}
	return n, nil
}
