package pipeline

import (
	"fmt"
	"io"
	"log/slog"
	"strings"
	"unicode"
	"unicode/utf16"

	"github.com/downspout-go/downspout/engine"
)

// LogSettings are the keys under log.
type LogSettings struct {
	Level  string `option:"level" default:"info" choices:"debug,info,warn,error" doc:"The least severe messages to show."`
	Format string `option:"format" default:"text" choices:"text,json" doc:"key=value text, or one JSON object per line."`
}

// Open returns the log that the settings describe.
func (l LogSettings) Open(to io.Writer) *slog.Logger {
	var level slog.Level
	_ = level.UnmarshalText([]byte(l.Level)) // The choices are slog's own names.
	if l.Format == "json" {
		return slog.New(slog.NewJSONHandler(to, &slog.HandlerOptions{Level: level}))
	}
	return slog.New(slog.NewTextHandler(to, &slog.HandlerOptions{Level: level}))
}

// PrintRejection prints a line that says where a dead letter came from, and why.
func PrintRejection(w io.Writer, letter engine.DeadLetter) {
	from := letter.Component
	if letter.Spout != "" {
		from = fmt.Sprintf("%s:%d", letter.Partition, letter.Offset)
	}
	fmt.Fprintln(w, Printable(from+": "+letter.Reason))
}

// Printable escapes, as JSON would, the characters that a terminal acts on or does not show, such as those that
// reverse the text. JSON that is on one line keeps its meaning.
func Printable(text string) string {
	var printable strings.Builder
	for _, r := range text {
		if !unicode.In(r, unicode.Cc, unicode.Cf, unicode.Zl, unicode.Zp) {
			printable.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&printable, `\u%04x`, unit)
		}
	}
	return printable.String()
}
