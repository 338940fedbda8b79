package expression

import (
	"crypto/hmac"
	"crypto/sha256"
	"net/netip"
	"slices"
	"strings"

	"github.com/downspout-go/downspout/tuple"
)

type networks []netip.Prefix

// private is what the word stands for in a list of networks.
var private = []string{"10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "127.0.0.0/8", "169.254.0.0/16", "fc00::/7", "fe80::/10", "::1"}

func (c *compiler) networks(o operand) (all networks) {
	names := c.fixedTexts(o)
	if i := slices.Index(names, "private"); i >= 0 {
		names = slices.Replace(names, i, i+1, private...)
	}
	for _, name := range names {
		network, err := netip.ParsePrefix(name)
		if addr, notAddr := netip.ParseAddr(name); notAddr == nil {
			network, err = addr.Unmap().Prefix(addr.Unmap().BitLen())
		}
		if err != nil {
			c.refuse(`%q is not a network; write one such as "10.0.0.0/8", an address, or "private"`, name)
		}
		all = append(all, network)
	}
	return all
}

func (n networks) contain(addr netip.Addr) bool {
	return slices.ContainsFunc(n, func(network netip.Prefix) bool { return network.Contains(addr) })
}

// address is as for an IP address, which in text may be followed by a port.
func (c *compiler) address(o operand) operand {
	o = c.scalar(o)
	if o.typ != tuple.String || o.words && !o.constant {
		return c.as(o, tuple.IP)
	}
	m, parse := c.machine, c.parser(tuple.IP)
	return c.apply(tuple.IP, []operand{o}, texts, func(a []value) value {
		if strings.IndexByte(a[0].text, ':') >= 0 {
			if addr, ok := parseHop(a[0].text); ok {
				return m.ofAddr(addr)
			}
		}
		addr, err := parse(a[0])
		if err != nil {
			return m.fail("%s: %w", o.source, err)
		}
		return addr
	})
}

// inNetwork is false of text that is no address, such as a host name, as == would be.
func inNetwork(c *compiler, args []operand) operand {
	within := c.networks(args[1])
	return testBoth(try(c, []operand{c.address(args[0])}), args[1], func(a, _ value) bool { return within.contain(a.addr()) })
}

// clientIP walks back from the peer for as long as the hops are trusted. What is left of the first
// other one was written by the client, and may be forged.
func clientIP(c *compiler, args []operand) operand {
	m, trusted := c.machine, c.networks(args[2])
	if args[0].typ.IsList() {
		args[0] = join(c, []operand{args[0], literal(ofText(","))})
	}
	forwarded := c.as(args[0], tuple.String).eval
	return c.apply(tuple.IP, []operand{{typ: tuple.IP, eval: c.address(args[1]).eval}}, []tuple.Type{tuple.IP}, func(a []value) value {
		client, hops := a[0].addr(), forwarded().text
		for hops != "" && trusted.contain(client) {
			comma := strings.LastIndexByte(hops, ',')
			hop, ok := parseHop(hops[comma+1:])
			if !ok {
				break
			}
			client, hops = hop, hops[:max(comma, 0)]
		}
		return m.ofAddr(client)
	})
}

// parseHop takes an address with or without a port, also as an item of a JSON array.
func parseHop(text string) (netip.Addr, bool) {
	text = strings.Trim(strings.TrimPrefix(text, `["`), " \t\"")
	addr, err := netip.ParseAddr(strings.Trim(text, `[]"`))
	if err != nil {
		withPort, _ := netip.ParseAddrPort(strings.TrimSuffix(text, `"]`))
		addr = withPort.Addr()
	}
	return addr.Unmap().WithZone(""), addr.IsValid()
}

func maskIP(c *compiler, args []operand) operand {
	kept := [2]int64{24, 48}
	for i, bits := range args[1:] {
		if kept[i] = c.fixed(bits, tuple.Int).int(); kept[i] < 0 || kept[i] > [2]int64{32, 128}[i] {
			return c.refuse("an IPv4 address has 32 bits to keep, and an IPv6 address 128")
		}
	}
	m := c.machine
	return c.apply(tuple.IP, []operand{c.address(args[0])}, []tuple.Type{tuple.IP}, func(a []value) value {
		addr, bits := a[0].addr(), kept[1]
		if addr.Is4() {
			bits = kept[0]
		}
		return m.ofAddr(netip.PrefixFrom(addr, int(bits)).Masked().Addr())
	})
}

// shortestKey is in bytes. With a key that can be guessed, all IPv4 addresses can be tried.
const shortestKey = 16

// hash is the first half of the HMAC-SHA-256 of a value's text, in hexadecimal.
func hash(c *compiler, args []operand) operand {
	if len(c.key) < shortestKey {
		return c.refuse("hash needs a transform whose key is a secret of at least %d characters; make one with openssl rand -hex 32", shortestKey)
	}
	return c.hexDigest(args[0], hmac.New(sha256.New, []byte(c.key)), sha256.Size/2)
}
