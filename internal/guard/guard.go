// Package guard keeps a panic in a component's code from ending the process.
package guard

import (
	"fmt"
	"runtime"
	"strings"
)

// Call runs f, and turns a panic into an error that says where it happened.
func Call(f func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v (at %s)", cause, culprit())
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
		if pkg, _, _ := strings.Cut(name, "."); !more || pkg != "runtime" && pkg != "tuple" && pkg != "topology" && pkg != "drpc" && pkg != "engine" {
			return fmt.Sprintf("%s:%d", frame.File, frame.Line)
		}
	}
}
