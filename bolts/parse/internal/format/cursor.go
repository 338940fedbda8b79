package format

// A Cursor reads JSON once from start to end, for a caller that knows its shape. After a mistake it reads nothing more.
type Cursor struct {
	scanner jsonScanner
	pos     int
}

// Reset puts the cursor at the start of text.
func (c *Cursor) Reset(text []byte) {
	c.scanner = jsonScanner{line: text, backslash: indexFrom(text, 0, '\\'), keyCount: -len(text)}
	c.pos = 0
}

// Done reports whether all of the text has been read, with no mistake.
func (c *Cursor) Done() bool {
	return c.pos != failed && skipSpace(c.scanner.line, c.pos) == len(c.scanner.line)
}

// Peek returns the first byte of what comes next, or 0.
func (c *Cursor) Peek() byte {
	if c.pos == failed {
		return 0
	}
	line := c.scanner.line
	if c.pos = skipSpace(line, c.pos); c.pos == len(line) {
		return 0
	}
	return line[c.pos]
}

// Take reads the given byte, if that comes next.
func (c *Cursor) Take(b byte) bool {
	if c.Peek() != b {
		return false
	}
	c.pos++
	return true
}

// Expect reads the given byte, and it is a mistake if another comes next.
func (c *Cursor) Expect(b byte) {
	if !c.Take(b) {
		c.pos = failed
	}
}

// Value reads the next value, and returns it as it is written.
func (c *Cursor) Value() []byte {
	if c.Peek() == 0 {
		c.pos = failed
		return nil
	}
	start := c.pos
	if _, c.pos = c.scanner.value(start, &unwanted, 2); c.pos == failed {
		return nil
	}
	return c.scanner.line[start:c.pos]
}

// Place returns a number that changes whenever something is read.
func (c *Cursor) Place() int { return c.pos }
