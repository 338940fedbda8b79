//go:build !linux

package disk

func bypassCache(File) {}
