package config

import (
	"errors"
	"fmt"
	"strings"

	"github.com/downspout-go/downspout/option"
)

// An Error is a mistake with its place.
type Error struct {
	File string // or the override that gave the value
	Line int
	Key  string
	Err  error
}

func (e *Error) Error() string {
	place := e.File
	if e.Line > 0 {
		place = fmt.Sprintf("%s:%d", place, e.Line)
	}
	return strings.TrimPrefix(strings.TrimSuffix(place+": "+e.Key, ": "), ": ") + ": " + e.Err.Error()
}

func (e *Error) Unwrap() error { return e.Err }

// Locate places a mistake that was found at or below path. If the key is not in the file, the line is that
// of the nearest one above it.
func (c *Config) Locate(path string, err error) error {
	var mistake *option.Error
	if errors.As(err, &mistake) && strings.HasSuffix(err.Error(), mistake.Error()) {
		path, err = join(path, mistake.Key), mistake.Err
	}
	located := &Error{File: c.file, Key: path, Err: err}
	for ; path != ""; path, _ = parent(path) {
		if source := c.override(path); source != "" {
			located.File, located.Line = source, 0
			break
		}
		if entry := c.entries[path]; entry != nil && located.Line == 0 {
			located.Line = entry.line
		}
	}
	return located
}
