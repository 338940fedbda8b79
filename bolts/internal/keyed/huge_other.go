//go:build !linux

package keyed

func preferHugePages([]byte) {}
