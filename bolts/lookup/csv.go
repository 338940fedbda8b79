package lookup

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/downspout-go/downspout/option"
)

// CSV is a file with a header line.
type CSV struct {
	Path      string `option:"path,required" doc:"The file. Replace it by renaming, so that it is never read half written."`
	Separator string `option:"separator" doc:"The character between values. By default, the header's comma, semicolon, tab or |."`
}

// UnmarshalText reads the short form, a path.
func (c *CSV) UnmarshalText(text []byte) error {
	c.Path = string(text)
	return nil
}

// headerSearch is how many lines may stand above the header.
const headerSearch = 50

func (c *CSV) validate() error {
	if utf8.RuneCountInString(c.Separator) > 1 || strings.ContainsAny(c.Separator, "\"\r\n") {
		return option.Errorf("separator", `must be one character, such as ";" or "\t"`)
	}
	return nil
}

func (c *CSV) read(t *builder) error {
	file, err := os.Open(c.Path)
	if err != nil {
		return err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), int64(t.limit)+1))
	switch {
	case err != nil:
		return err
	case len(text) > int(t.limit):
		return fmt.Errorf("%s is larger than %s; raise max_size, or look up in Redis", c.Path, t.limit)
	case bytes.IndexByte(text, '\n') < 0:
		text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
	}
	if err := c.parse(text, t); err != nil {
		return fmt.Errorf("%s: %w", c.Path, err)
	}
	return nil
}

func (c *CSV) parse(text []byte, t *builder) error {
	h, err := c.findHeader(text, t)
	if err != nil {
		return err
	}
	reader, cells := newReader(text[h.end:], h.separator), make([]string, len(h.places))
	for {
		record, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if broken, ok := errors.AsType[*csv.ParseError](err); ok {
			return fmt.Errorf(`line %d: %w; put the value in quotes, and write "" for a quote in it`, h.line+broken.StartLine, broken.Err)
		}
		switch values := trim(record); {
		case len(values) == 0, slices.Equal(values, h.names):
			continue
		case len(values) > len(h.names) || len(record) < len(h.names):
			err = fmt.Errorf("the header has %d columns, and this line %d; give each a value, in quotes if it holds a %q", len(h.names), len(record), h.separator)
		default:
			for i, place := range h.places {
				if cells[i] = record[place]; !utf8.ValidString(cells[i]) {
					err = errors.New("it is not UTF-8; save the file as CSV UTF-8")
				}
			}
		}
		if err == nil {
			err = t.add(cells)
		}
		if err != nil {
			line, _ := reader.FieldPos(0)
			return fmt.Errorf("line %d: %w", h.line+line, err)
		}
	}
}

type header struct {
	names     []string
	places    []int
	separator rune
	line, end int
}

// findHeader returns the first line that names every column in use, and so passes over any title.
func (c *CSV) findHeader(text []byte, t *builder) (header, error) {
	separators := ",;\t|"
	if c.Separator != "" {
		separators = c.Separator
	}
	var h header
	nearest, best := errors.New("it is empty; it needs a header line with the columns' names"), 0
	for line := range bytes.Lines(text) {
		if h.line, h.end = h.line+1, h.end+len(line); h.line > headerSearch {
			break
		}
		for _, h.separator = range separators {
			record, _ := newReader(line, h.separator).Read() // A title need not be valid.
			h.names = trim(record)
			places, found, err := t.locate(h.names)
			if h.places = places; err == nil {
				return h, nil
			}
			// Of the lines that fail, the one with the most of the columns, or else the most cells, is the header.
			if score := found<<16 + len(h.names); score > best {
				nearest, best = fmt.Errorf("line %d: %w", h.line, err), score
			}
		}
	}
	return h, nearest
}

func newReader(text []byte, separator rune) *csv.Reader {
	reader := csv.NewReader(bytes.NewReader(text))
	reader.Comma, reader.FieldsPerRecord, reader.ReuseRecord = separator, -1, true
	reader.TrimLeadingSpace = separator != '\t' && separator != ' '
	return reader
}

// trim takes the space off each value, and returns those before the empty ones at the end.
func trim(record []string) []string {
	end := 0
	for i := range record {
		if record[i] = strings.TrimSpace(record[i]); record[i] != "" {
			end = i + 1
		}
	}
	return record[:end]
}
