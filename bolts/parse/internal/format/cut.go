package format

// BlockLines is how many lines are cut together. Each has a bit in a uint64, and all fit in a core's fastest cache.
const BlockLines = 64

// overreach is how far past the end of a line cutAll and indexSpecial may read.
const overreach = 64

// A step is one value of a line that has the usual shape, with the fixed text that follows it.
type step struct {
	// start is the start of after, and compared has a bit for each byte of it.
	start    [32]byte
	compared uint32
	after    string
	// stop ends the value. It is the first byte of after, if there is any.
	stop byte
	// width is how many of the value's bytes are not searched for stop.
	width uint32

	check check
	name  string
	slot  int
	kind  Kind
}

func newStep(after string, stop byte) step {
	s := step{after: after, stop: stop}
	s.compared = uint32(1<<copy(s.start[:], after) - 1)
	return s
}

// Places are positions in a text, one for each line of a block.
type Places [BlockLines]uint32

// cutEach takes one step in each of some lines. A line's value begins at from and ends at to, and what follows the
// step begins at next. The line ends at its limit, which is set to zero if it does not have the step's start there.
//
// It is what cutAll does, for processors that have no quicker way.
func cutEach(text []byte, s *step, lines int, from, limits, to, next *Places) {
	start := s.after[:min(len(s.after), len(s.start))]
	for i := range lines {
		line := text[:limits[i]]
		end := indexFrom(line, min(int(from[i]+s.width), len(line)), s.stop)
		if end+len(s.after) > len(line) || string(line[end:end+len(start)]) != start {
			limits[i] = 0
			end = 0
		}
		to[i] = uint32(end)
		next[i] = min(uint32(end+len(s.after)), limits[i])
	}
}

// indexSpecialEach returns where the first backslash or line ending is in text, or len(text). It is what indexSpecial
// does, for processors that have no quicker way.
func indexSpecialEach(text []byte) int {
	for _, special := range [...]byte{'\\', '\n', '\r'} {
		text = text[:indexFrom(text, 0, special)]
	}
	return len(text)
}
