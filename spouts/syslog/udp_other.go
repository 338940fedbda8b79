//go:build !linux

package syslog

import "net"

// Other systems give one datagram for each call, and do not say how many they have dropped.
const readsInBulk = false

func countOverflows(*net.UDPConn)         {}
func overflowCount([]byte) (uint32, bool) { return 0, false }
