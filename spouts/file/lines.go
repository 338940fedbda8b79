package file

import (
	"bytes"
	"fmt"
	"log/slog"

	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

var errTooLong = fmt.Errorf("the line is longer than the limit of %s", option.Size(topology.MaxMessageSize))

// A splitter cuts one text into lines, and keeps the mark of those that it has emitted.
type splitter struct {
	log     *slog.Logger
	seen    *fingerprint
	emitted extent
	number  int64  // of the last whole line
	begun   []byte // the line that has not ended yet, up to just over the limit
	sent    int    // how much of it an earlier pass emitted, as the last line of the file
}

func newSplitter(log *slog.Logger) *splitter { return &splitter{log: log, seen: newFingerprint()} }

// Write passes over text that was emitted before.
func (s *splitter) Write(text []byte) (int, error) {
	end := bytes.LastIndexByte(text, '\n') + 1
	if end > 0 {
		s.number += int64(bytes.Count(text, []byte{'\n'}))
		s.begun = s.begun[:0]
	}
	s.hold(text[end:])
	s.sent = len(s.begun)
	return s.seen.Write(text)
}

// split emits up to a frame of lines from text, and returns the part that it did not get to.
func (s *splitter) split(text []byte, to lineOutput) []byte {
	used, full := 0, true
	for range tuple.FrameRows {
		length := bytes.IndexByte(text[used:], '\n')
		if length < 0 {
			full = false
			break
		}
		line := text[used : used+length]
		used += length + 1
		s.number++
		if len(s.begun) > 0 || s.number == 1 {
			s.hold(line)
			s.emitBegun(s.number, to)
			s.begun, s.sent = s.begun[:0], 0
		} else {
			to.emit(line, s.number)
		}
	}
	if used > 0 {
		_, _ = s.seen.Write(text[:used])
		s.emitted = s.seen.extent()
	}
	if full {
		return text[used:]
	}
	s.hold(text[used:])
	_, _ = s.seen.Write(text[used:])
	return nil
}

// unfinished reports whether the text so far ends in a line that has not been emitted.
func (s *splitter) unfinished() bool { return len(s.begun) > s.sent }

// flush emits a last line that has no line break.
func (s *splitter) flush(to lineOutput) {
	if !s.unfinished() {
		return
	}
	held := s.begun
	s.begun = bytes.TrimRight(held, "\x00") // A padded file may have been compressed with its padding.
	if s.unfinished() {
		s.emitBegun(s.number+1, to)
	}
	s.begun = held
	s.sent = len(held)
	s.emitted = s.seen.extent()
}

func (s *splitter) hold(part []byte) {
	if s.number <= 1 && len(s.begun) == 0 {
		// A writer that does not append carries on at its old offset after a truncation, behind a hole.
		part = bytes.TrimLeft(part, "\x00")
	}
	const keep = topology.MaxMessageSize + len("\r") + 1
	s.begun = append(s.begun, part[:min(len(part), keep-len(s.begun))]...)
}

func (s *splitter) emitBegun(number int64, to lineOutput) {
	if s.sent > 0 {
		if len(trimCR(s.begun)) <= s.sent {
			return
		}
		s.log.Warn("a line that ended the file has grown since it was read; reading it again, whole", "file", to.path, "line", number)
	}
	to.emit(s.begun, number)
}

func trimCR(line []byte) []byte {
	if last := len(line) - 1; last >= 0 && line[last] == '\r' {
		return line[:last]
	}
	return line
}

// A lineOutput takes one file's lines during one call of Next.
type lineOutput struct {
	out                 topology.SpoutOutput
	frame               *tuple.Frame
	raw, numbers, paths *tuple.Column
	path                string
}

func outputFor(path string, series uint64, out topology.SpoutOutput) lineOutput {
	out.Partition(path)
	frame := out.Frame(topology.Default)
	frame.SetSource(tuple.Source{Series: series})
	return lineOutput{out, frame, frame.Named(tuple.RawField), frame.Named(tuple.OffsetField), frame.Named(PathField), path}
}

func (o *lineOutput) emit(line []byte, number int64) {
	if line = trimCR(line); len(line) > topology.MaxMessageSize {
		o.out.Reject(line, number, errTooLong)
		return
	}
	o.raw.AppendBytes(line)
	o.numbers.AppendInt(number)
	if o.paths != nil {
		o.paths.AppendString(o.path)
	}
	o.frame.EndRow(tuple.NoParent)
}
