// Package guard keeps a panic in a component's code from ending the process.
package guard

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
)

// ErrPanic is in the chain of every error that Call has made of a panic.
var ErrPanic = errors.New("panic")

// Call runs f, and turns a panic into an error that says where it happened.
func Call(f func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%w: %v (at %s)", ErrPanic, cause, culprit())
		}
	}()
	return f()
}

// culprit returns the innermost caller outside the runtime and the packages that panic on a component's behalf.
func culprit() string {
	callers := make([]uintptr, 32)
	frames := runtime.CallersFrames(callers[:runtime.Callers(3, callers)])
	for {
		frame, more := frames.Next()
		name := strings.TrimPrefix(frame.Function, "github.com/downspout-go/downspout/")
		pkg, _, _ := strings.Cut(name, ".")
		folder, _, _ := strings.Cut(pkg, "/")
		if !more || !slices.Contains([]string{"runtime", "tuple", "topology", "drpc", "engine"}, folder) {
			return fmt.Sprintf("%s:%d", frame.File, frame.Line)
		}
	}
}
