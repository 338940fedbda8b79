package rig

import (
	"bufio"
	"context"
	"errors"
	"iter"
	"os"
)

// A Source is somewhere to put messages for a spout to read.
type Source interface {
	// Spout returns the options of a spout that reads the source, and goes on reading it.
	Spout() Options
	// Publish returns once the source has the messages. It keeps none of the slices.
	Publish(ctx context.Context, messages iter.Seq[[]byte]) error
	Close()
}

// A File is a log file.
type File struct{ Path string }

// Spout implements Source.
func (f File) Spout() Options {
	return Options{"type": "file", "paths": []string{f.Path}, "follow": true}
}

// Publish appends lines.
func (f File) Publish(_ context.Context, messages iter.Seq[[]byte]) error {
	file, err := os.OpenFile(f.Path, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	lines := bufio.NewWriter(file)
	for message := range messages {
		_, _ = lines.Write(message) // Flush returns the error.
		_ = lines.WriteByte('\n')
	}
	return errors.Join(lines.Flush(), file.Close())
}

// Close removes the file.
func (f File) Close() { _ = os.Remove(f.Path) }
