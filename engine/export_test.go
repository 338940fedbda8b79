package engine

import "github.com/downspout-go/downspout/internal/disk"

// OnDisk returns the options with the state directory on another file system.
func OnDisk(options Options, fsys disk.FS) Options {
	options.State, options.fs = "/state", fsys
	return options
}
