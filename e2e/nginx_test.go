package e2e

import (
	"bufio"
	_ "embed"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/downspout-go/downspout/internal/dev/devserver"
	"github.com/downspout-go/downspout/internal/dev/servertest"
	"github.com/downspout-go/downspout/internal/dev/workload"
)

//go:embed testdata/nginx.conf
var nginxConfig string

func TestNginxPublishesItsOwnRequests(t *testing.T) {
	t.Parallel()
	lines := []string{
		`192.0.2.1 - test user [10/Mar/2026:08:00:00 +0000] "GET /missing?q=\x22x\x22 HTTP/1.1" 404 0 "http://\xe4\xe5/" "say \"hi\" \\ caf\xC3\xA9"`,
		`192.0.2.1 - - [10/Mar/2026:08:00:00 +0000] "HEAD / HTTP/1.1" 200 0 "-" "-"`,
	}
	for line := range workload.New(2).Lines(workload.Combined, 0, 500) {
		lines = append(lines, string(line))
	}
	testNginx(t, lines)
}

// testNginx makes the lines' requests again, and compares the table with nginx's own log and with what was sent.
func testNginx(t *testing.T, lines []string) {
	db, redis := newWarehouse(t), servertest.Redis(t)
	run := subscribe(t, db, redis.Addr)
	conn, accessLog := startNginx(t, redis.Addr)
	replies := bufio.NewReader(conn)
	for _, line := range lines {
		row := readCombined(t, line)
		request := fmt.Sprintf("%s %s HTTP/1.1\r\nHost: example.test\r\n", row["method"], row["uri"])
		if row["remote_user"] != "" {
			row["authorization"] = "Basic " + base64.StdEncoding.EncodeToString([]byte(row["remote_user"]+":secret"))
		}
		for _, header := range []string{"authorization", "referer", "user_agent"} {
			if row[header] != "" {
				request += strings.ReplaceAll(header, "_", "-") + ": " + row[header] + "\r\n"
			}
		}
		_, err := io.WriteString(conn, request+"\r\n")
		must(t, err)
		reply, err := http.ReadResponse(replies, &http.Request{Method: row["method"]})
		must(t, err)
		must(t, reply.Body.Close())
		if reply.Close { // nginx has refused the request.
			must(t, conn.Close())
			conn, err = net.Dial("tcp", conn.RemoteAddr().String())
			must(t, err)
			replies.Reset(conn)
		}
	}
	must(t, conn.Close())
	db.awaitRows(t, run, "access_logs", len(lines))
	must(t, run.Stop(t.Context()))

	logged := readLines(t, accessLog)
	db.expectLines(t, logged)
	for i, line := range lines {
		sent, got := readCombined(t, line), readCombined(t, logged[i])
		for _, column := range []string{"method", "uri", "remote_user", "referer", "user_agent"} {
			if got["status"] != "400" && got[column] != strings.Trim(sent[column], " ") {
				t.Fatalf("%s: sent %q, got %q", column, sent[column], got[column])
			}
		}
	}
}

func startNginx(t *testing.T, redis string) (conn net.Conn, accessLog string) {
	dir, addr := t.TempDir(), devserver.FreeAddr()
	config := strings.NewReplacer("{listen}", addr, "{redis_port}", devserver.Port(redis)).Replace(nginxConfig)
	must(t, os.WriteFile(filepath.Join(dir, "nginx.conf"), []byte(config), 0o600))
	return startWebServer(t, addr, "nginx", "-p", dir, "-c", "nginx.conf", "-e", "stderr"), filepath.Join(dir, "access.log")
}

// startWebServer runs a program until the test ends, and returns a connection to its address.
func startWebServer(t *testing.T, addr, program string, args ...string) (conn net.Conn) {
	path, err := exec.LookPath(program)
	if err != nil {
		path = "/usr/sbin/" + program
	}
	cmd := exec.Command(path, args...)
	cmd.Stderr = t.Output()
	devserver.DieWithParent(cmd)
	must(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	servertest.Eventually(t, func() error {
		conn, err = net.Dial("tcp", addr)
		return err
	})
	return conn
}
