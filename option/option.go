// Package option is the vocabulary of components' settings.
//
// A component is a struct whose exported fields are its options, in Go and in YAML. Tags describe them:
//
//	Table string        `option:"table,required" doc:"The table to insert into."`
//	Start string        `option:"start" default:"earliest" choices:"earliest,latest" doc:"..."`
//	Every time.Duration `option:"interval,none" default:"1s" doc:"..."`
//
// A zero field takes its default. An option marked none may be turned off: with the word none in YAML,
// and with [None] in Go. An embedded struct's options count as the outer struct's own.
package option

import (
	"fmt"

	"github.com/downspout-go/downspout/internal/optionspec"
)

// None turns off a limit.
const None = optionspec.None

// An Error is a mistake in one option. The service adds the file and line of its key.
type Error struct {
	Key string // relative to the component, such as "batch.size" or "columns.0.name"
	Err error
}

// Errorf returns an Error for key.
func Errorf(key, format string, args ...any) error {
	return &Error{Key: key, Err: fmt.Errorf(format, args...)}
}

func (e *Error) Error() string { return e.Key + ": " + e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

// Under returns err as a mistake in or below key, or nil if it is nil.
func Under(key string, err error) error {
	if err == nil {
		return nil
	}
	if inner, ok := err.(*Error); ok { //nolint:errorlint // A wrapped Error has text around it, which must stay.
		return &Error{Key: key + "." + inner.Key, Err: inner.Err}
	}
	return &Error{Key: key, Err: err}
}
