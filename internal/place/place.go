// Package place spells where a sink writes, so that two configs which mean one place give the same text.
// The text holds no password, and nothing that only says how to get there.
package place

import (
	"crypto/sha256"
	"encoding/hex"
	"net"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// thisMachine stands for every loopback address, and for the machine's own disk.
const thisMachine = "<this machine>"

// Hosts spells a set of servers. A port that is one of usualPorts is left out.
func Hosts(addresses []string, usualPorts ...string) string {
	var spelt []string
	for _, address := range strings.Fields(strings.ReplaceAll(strings.Join(addresses, ","), ",", " ")) {
		host, port, err := net.SplitHostPort(strings.ToLower(address))
		if err != nil {
			host = strings.Trim(strings.ToLower(address), "[]")
		}
		if ip, _ := netip.ParseAddr(host); ip.IsLoopback() || host == "localhost" {
			host = thisMachine
		}
		if slices.Contains(usualPorts, port) {
			port = ""
		}
		spelt = append(spelt, host+":"+port)
	}
	slices.Sort(spelt)
	return strings.Join(slices.Compact(spelt), ",")
}

// SplitURL returns the servers, the path and the query of a URL, which may list several servers.
func SplitURL(address string) (hosts []string, path string, query url.Values) {
	_, rest, _ := strings.Cut(strings.TrimSpace(address), "://")
	rest, rawQuery, _ := strings.Cut(rest, "?")
	authority, path, _ := strings.Cut(rest, "/")
	query, _ = url.ParseQuery(rawQuery) // The sink itself reports a URL that is malformed.
	return strings.Split(authority[strings.LastIndexByte(authority, '@')+1:], ","), strings.Trim(path, "/"), query
}

// File spells a path on this machine.
func File(path string) string {
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	return thisMachine + path
}

// Digest returns ten characters that stand for a set of places.
func Digest(places []string) string {
	sum := sha256.Sum256([]byte(strings.Join(slices.Compact(slices.Sorted(slices.Values(places))), "\n")))
	return hex.EncodeToString(sum[:5])
}

// FromHere names the machine in places that are on it, since localhost is another place on each machine.
func FromHere(places []string) []string {
	machine, _ := os.Hostname() // Machines without a name count as one.
	return On(machine, places)
}

// On is FromHere with another word in place of the machine's name.
func On(machine string, places []string) (named []string) {
	for _, place := range places {
		named = append(named, strings.ReplaceAll(place, thisMachine, machine))
	}
	return named
}
