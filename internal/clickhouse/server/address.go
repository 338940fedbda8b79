package server

import (
	"cmp"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/ClickHouse/clickhouse-go/v2/lib/churl"

	"github.com/downspout-go/downspout/option"
)

// Options say how to reach the servers.
type Options struct {
	URL, Password option.Secret
	TLS           *option.TLS
	// Hosts, if there are any, replace those of the URL.
	Hosts []string
	// Compression is none, lz4 or zstd. Anything else leaves it to the URL, and then to where the host is.
	Compression string
}

var compressions = []string{"none", "lz4", "zstd"}

// parse never quotes the URL, since a password that breaks it could be anywhere in it.
func (o Options) parse() (driver *clickhouse.Options, compression string, err error) {
	malformed := option.Errorf("url", "must look like clickhouse://user:password@host:9000/database, or start with http:// or https://; "+
		"percent-encode any of / ? # %% in the password")
	address, err := churl.Parse(strings.TrimSpace(string(o.URL)))
	if err != nil || !slices.Contains([]string{"clickhouse", "tcp", "http", "https"}, address.Scheme) ||
		address.Host == "" || address.Fragment != "" || strings.Contains(address.Path, "@") {
		return nil, "", malformed
	}
	query := address.Query()
	for key := range query {
		if strings.Contains(key, "@") {
			return nil, "", malformed
		}
	}
	if address.Scheme == "https" || o.TLS != nil {
		query.Set("secure", "true")
		if address.Scheme == "http" {
			address.Scheme = "https"
		}
	}
	address.RawQuery = query.Encode()
	if driver, err = clickhouse.ParseDSN(address.String()); err != nil {
		return nil, "", option.Under("url", err)
	}
	if o.TLS != nil {
		if driver.TLS, err = o.TLS.Config(); err != nil {
			return nil, "", err
		}
	}
	if len(o.Hosts) > 0 {
		driver.Addr = slices.Clone(o.Hosts)
	}
	for i, host := range driver.Addr {
		if _, _, err := net.SplitHostPort(host); err != nil {
			driver.Addr[i] = host + ":" + defaultPort(driver)
		}
	}
	if compression = o.Compression; !slices.Contains(compressions, compression) {
		compression = query.Get("compress")
		if on, err := strconv.ParseBool(compression); err == nil {
			compression = map[bool]string{true: "lz4", false: "none"}[on]
		}
	}
	if compression != "" && !slices.Contains(compressions, compression) {
		return nil, "", option.Errorf("url", "compress must be one of %s", strings.Join(compressions, ", "))
	}
	driver.Compression = nil // Only inserts are large, and they compress themselves.
	driver.Auth.Username = cmp.Or(driver.Auth.Username, "default")
	driver.Auth.Password = cmp.Or(string(o.Password), driver.Auth.Password)
	return driver, compression, nil
}

func defaultPort(driver *clickhouse.Options) string {
	switch http, secure := driver.Protocol == clickhouse.HTTP, driver.TLS != nil; {
	case http && secure:
		return "8443"
	case http:
		return "8123"
	case secure:
		return "9440"
	default:
		return "9000"
	}
}

// defaultCompression spends CPU on compression only where there is a network to spare.
func defaultCompression(address string) string {
	host, _, _ := net.SplitHostPort(address)
	if ip, _ := netip.ParseAddr(host); ip.IsLoopback() || host == "localhost" {
		return "none"
	}
	return "lz4"
}
