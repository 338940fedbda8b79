package e2e

import (
	"bufio"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/downspout-go/downspout/internal/dev/devserver"
	"github.com/downspout-go/downspout/internal/dev/rig"
)

// Each request is logged once for each of these lines.
const (
	syslogNginx = `daemon off; master_process off; pid nginx.pid; events {}
http {
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  access_log syslog:server={syslog} combined;
  access_log syslog:server={syslog},nohostname,tag=edge,facility=local3,severity=notice combined;
  server { listen {listen}; return 204; }
}`
	syslogHAProxy = `global
  maxconn 10
  log {syslog} local0 info info
  log {syslog} format rfc3164 local0 info info
  log {syslog} format rfc5424 local0 info info
  log {syslog} format timed local0 info info
  log {syslog} format raw local0 info info
  log ring@newlines local0 info info
  log ring@counted format rfc5424 local0 info info
ring newlines
  format local
  size 1048576
  timeout connect 1m
  timeout server 1m
  server downspout {syslog}
ring counted
  format rfc5424
  size 1048576
  timeout connect 1m
  timeout server 1m
  server downspout {syslog} log-proto octet-count
frontend web
  mode http
  timeout client 1m
  bind {listen}
  log global
  option httplog
  http-request return status 204
`
)

func TestSyslogFromStockServers(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		program, config, format string
		args                    func(dir string) []string
		copies                  int
	}{
		{"nginx", syslogNginx, "combined", func(dir string) []string { return []string{"-p", dir, "-c", "config", "-e", "stderr"} }, 2},
		{"haproxy", syslogHAProxy, "haproxy", func(dir string) []string { return []string{"-db", "-f", dir + "/config"} }, 7},
	} {
		t.Run(c.program, func(t *testing.T) {
			t.Parallel()
			db := newWarehouse(t, `CREATE TABLE logs (remote_addr String, method String, uri String, status UInt16)
ENGINE = MergeTree ORDER BY uri SETTINGS non_replicated_deduplication_window = 1000`)
			spout := rig.Syslog{Addr: devserver.FreeAddr()}
			service := newService(t, spout, c.format, db)
			run := start(t, service)
			await(t, run, func() error { return spout.Listening(t.Context()) })

			dir, addr := t.TempDir(), devserver.FreeAddr()
			config := strings.NewReplacer("{listen}", addr, "{syslog}", spout.Addr).Replace(c.config)
			must(t, os.WriteFile(filepath.Join(dir, "config"), []byte(config), 0o600))
			conn := startWebServer(t, addr, c.program, c.args(dir)...)
			defer conn.Close()
			replies := bufio.NewReader(conn)
			const requests = 20
			for i := range requests {
				_, err := fmt.Fprintf(conn, "GET /page:%d?q=%%22 HTTP/1.1\r\nHost: example.test\r\n\r\n", i)
				must(t, err)
				reply, err := http.ReadResponse(replies, nil)
				must(t, err)
				must(t, reply.Body.Close())
			}
			db.awaitRows(t, run, "logs", requests*c.copies)
			must(t, run.Stop(t.Context()))

			got := db.Query(`SELECT count(), uniqExact(uri) FROM logs
WHERE (remote_addr, method, status) = ('127.0.0.1', 'GET', 204) AND match(uri, '^/page:[0-9]+[?]q=%22$')`)
			if want := fmt.Sprint(requests*c.copies, "\t", requests); got != want {
				t.Errorf("got %q, want %q\n%s", got, want, command(t, service, "dlq list"))
			}
		})
	}
}
