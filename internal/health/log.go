package health

import "log/slog"

// A component's logger carries the way to its place on the Board. So any code that can log a trouble can
// also report it, however far from the engine it runs.
type handler struct {
	slog.Handler
	board     *Board
	component string
}

func (h handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	h.Handler = h.Handler.WithAttrs(attrs)
	return h
}

func (h handler) WithGroup(name string) slog.Handler {
	h.Handler = h.Handler.WithGroup(name)
	return h
}

// Logger returns a logger that writes as log does, and from which [For] makes Reporters for a component.
func (b *Board) Logger(log *slog.Logger, component string) *slog.Logger {
	return slog.New(handler{Handler: log.Handler(), board: b, component: component})
}

// For returns a new Reporter for an activity of the component that log belongs to. It returns nil for a logger
// that did not come from [Board.Logger].
func For(log *slog.Logger, activity string) *Reporter {
	h, belongs := log.Handler().(handler)
	if !belongs {
		return nil
	}
	return &Reporter{board: h.board, component: h.component, activity: activity}
}
