package server

import (
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
)

func TestURLs(t *testing.T) {
	for url, want := range map[option.Secret]string{
		"clickhouse://db.test":                   "[db.test:9000] native false default  ",
		"clickhouse://u:p@a.test,b.test:1/logs":  "[a.test:9000 b.test:1] native false u logs ",
		"tcp://[::1]?secure=true&compress=false": "[[::1]:9440] native true default  none",
		"HTTP://db.test?compress=true":           "[db.test:8123] http false default  lz4",
		"https://db.test/logs?compress=zstd":     "[db.test:8443] http true default logs zstd",
	} {
		driver, compression, err := Options{URL: " " + url + "\r\n", Compression: "auto"}.parse()
		if err != nil {
			t.Fatalf("%s: %v", string(url), err)
		}
		got := fmt.Sprintf("%v %v %t %s %s %s", driver.Addr, driver.Protocol, driver.TLS != nil, driver.Auth.Username, driver.Auth.Database, compression)
		if got != want {
			t.Errorf("%s: got %q, want %q", string(url), got, want)
		}
	}
}

func TestOnlyOtherMachinesGetCompression(t *testing.T) {
	for host, want := range map[string]string{"localhost:1": "none", "127.0.0.1:1": "none", "[::1]:1": "none", "db.test:1": "lz4", "192.0.2.1:1": "lz4"} {
		if got := defaultCompression(host); got != want {
			t.Errorf("%s: got %s", host, got)
		}
	}
}

func TestAnUnknownHostIsNamedAndWaitedFor(t *testing.T) {
	err := Explain(&net.OpError{Op: "dial", Err: &net.DNSError{Name: "db.test", Err: "no such host", IsNotFound: true}})
	if !topology.IsTemporary(err) || !strings.HasPrefix(err.Error(), "url: ") || !strings.Contains(err.Error(), "db.test") {
		t.Error(err)
	}
}
