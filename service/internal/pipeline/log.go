package pipeline

import (
	"fmt"
	"io"
	"log/slog"

	"github.com/downspout-go/downspout/engine"
)

type LogSettings struct {
	Level  string `option:"level" default:"info" choices:"debug,info,warn,error" doc:"The least severe messages to show."`
	Format string `option:"format" default:"text" choices:"text,json" doc:"key=value text, or one JSON object per line."`
}

func (l LogSettings) Open(to io.Writer) *slog.Logger {
	var level slog.Level
	_ = level.UnmarshalText([]byte(l.Level)) // The choices are slog's own names.
	if l.Format == "json" {
		return slog.New(slog.NewJSONHandler(to, &slog.HandlerOptions{Level: level}))
	}
	return slog.New(slog.NewTextHandler(to, &slog.HandlerOptions{Level: level}))
}

func PrintRejection(w io.Writer, letter engine.DeadLetter) {
	if letter.Spout == "" {
		fmt.Fprintf(w, "%s: %s\n", letter.Component, letter.Reason)
	} else {
		fmt.Fprintf(w, "%s:%d: %s\n", letter.Partition, letter.Offset, letter.Reason)
	}
}
