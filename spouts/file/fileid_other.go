//go:build !linux

package file

// birthTime is not needed here: macOS does not use the number of a deleted file again.
func birthTime(string) int64 { return 0 }
