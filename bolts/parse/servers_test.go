package parse_test

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/downspout-go/downspout/internal/dev/devserver"
	"github.com/downspout-go/downspout/tuple"
)

// A sent is an awkward request. One with no method is not HTTP, and its line is sent alone.
type sent struct{ line, method, uri, user, referer, agent string }

var awkward = []sent{
	{method: "GET", uri: "/plain?a=1&b=%20", referer: "http://r.test/", agent: "curl/8"},
	{method: "GET", uri: `/quote"and\slash?"`, referer: `" "shifted`, agent: `say "hi" \x22 \`},
	{method: "POST", uri: "/café", referer: "tab\there", agent: "caf\xe9 \xff ü 😀"},
	{method: "GET", uri: "/user", user: "test user", agent: `" 200 1 "-" "forged`},
	{method: "GET", uri: "/user", user: `a@example.test [x] "y"`, agent: "[brackets], {braces} $dollar %percent"},
	{method: "PROPFIND", uri: "/" + strings.Repeat("long/", 300), agent: strings.Repeat(`\"`, 300)},
	{line: "GET /a b", method: "GET", uri: "/a b"}, // Apache logs only the first three words.
	{line: "\x16\x03\x01"},
	{line: "HELLO"},
}

func (s sent) requestLine() string {
	if s.line != "" {
		return s.line
	}
	return s.method + " " + s.uri + " HTTP/1.1"
}

// send makes the request, and returns the status of the answer, or "" if it had no status line.
func (s sent) send(t *testing.T, addr string) string {
	t.Helper()
	text := s.requestLine() + "\r\nHost: h.test\r\nConnection: close\r\n"
	if s.user != "" {
		text += "Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(s.user+":x")) + "\r\n"
	}
	for name, value := range map[string]string{"Referer": s.referer, "User-Agent": s.agent} {
		if value != "" {
			text += name + ": " + value + "\r\n"
		}
	}
	var conn net.Conn
	eventually(t, "the server to listen", func() (listening bool) {
		var err error
		conn, err = net.Dial("tcp", addr)
		return err == nil
	})
	defer conn.Close()
	if _, err := io.WriteString(conn, text+"\r\n"); err != nil {
		t.Fatal(err)
	}
	answer, _ := io.ReadAll(conn) // A server may reset the connection after a bad request.
	if words := bytes.Fields(answer); len(words) > 1 && bytes.HasPrefix(answer, []byte("HTTP/")) {
		return string(words[1])
	}
	return ""
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// serve runs a web server as one process, with config written to a file that is its last argument.
func serve(t *testing.T, dir, config, program string, args ...string) {
	t.Helper()
	path := filepath.Join(dir, "server.conf")
	if err := os.WriteFile(path, []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := exec.LookPath(program); err != nil {
		program = "/usr/sbin/" + program
	}
	cmd := exec.Command(program, append(args, path)...)
	cmd.Stdout, cmd.Stderr = t.Output(), t.Output()
	devserver.DieWithParent(cmd)
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
}

// compareLogs sends the requests, parses each log with its format, and compares the rows with what was sent.
func compareLogs(t *testing.T, addr, dir string, formatOf map[string]string) map[string][]tuple.Tuple {
	start, rows := time.Now().Truncate(time.Second), map[string][]tuple.Tuple{}
	var statuses []string
	for _, s := range awkward {
		statuses = append(statuses, s.send(t, addr))
	}
	for name, format := range formatOf {
		var log []byte
		eventually(t, "every line of "+name, func() bool {
			log, _ = os.ReadFile(filepath.Join(dir, name))
			return bytes.Count(log, []byte("\n")) >= len(awkward)
		})
		if rows[name] = run(t, formats(format), everything, string(log)).rejects(t).rows.Tuples(); len(rows[name]) != len(awkward) {
			t.Fatalf("%s gave %d rows:\n%s", name, len(rows[name]), log)
		}
		for i, s := range awkward {
			row := rows[name][i]
			want := map[string]string{
				"remote_addr": "127.0.0.1", "request": s.requestLine(), "method": s.method, "uri": s.uri,
				"remote_user": s.user, "referer": s.referer, "user_agent": s.agent,
			}
			if statuses[i] != "" {
				want["status"] = statuses[i]
			}
			for field, value := range want {
				if got := row.String(field); got != value {
					t.Errorf("%s, request %d: %s is %q, but %q was sent", name, i, field, got, value)
				}
			}
			if at := row.Time("time"); at.Before(start.Add(-time.Second)) || at.After(time.Now()) {
				t.Errorf("%s, request %d: the time is %v, but it was sent after %v", name, i, at, start)
			}
		}
	}
	return rows
}

func TestLinesFromRealNginx(t *testing.T) {
	t.Setenv("TZ", "IST-5:30")
	backend := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "hello") }))
	defer backend.Close()
	failing := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) }))
	defer failing.Close()
	const (
		pasted = `log_format pasted '$remote_addr - $remote_user [$time_local] "$request" $status '
			'$upstream_status $upstream_addr $upstream_response_time $request_time "$http_referer" "$http_user_agent"';`
		tabbed = `log_format tabbed escape=json '$msec\t$remote_addr\t$remote_user\t$request\t$status\t$http_referer\t$http_user_agent';`
		object = `'{"time_iso8601":"$time_iso8601","remote_addr":"$remote_addr","remote_user":"$remote_user","request":"$request",'
			'"status":$status,"http_referer":"$http_referer","http_user_agent":"$http_user_agent"}';`
	)
	dir, addr := t.TempDir(), devserver.FreeAddr()
	config := fmt.Sprintf(`daemon off; master_process off; pid nginx.pid; error_log error.log; events {}
		http {
			client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
			%s %s log_format strict escape=json %s log_format loose %[3]s
			upstream app { server %s max_fails=0; server %s backup; }
			server {
				listen %s;
				access_log combined combined; access_log pasted pasted; access_log tabbed tabbed;
				access_log strict strict; access_log loose loose;
				location / { proxy_pass http://app; proxy_next_upstream http_502 non_idempotent; }
			}
		}`, pasted, tabbed, object, failing.Listener.Addr(), backend.Listener.Addr(), addr)
	serve(t, dir, config, "nginx", "-p", dir, "-e", "error.log", "-c")
	rows := compareLogs(t, addr, dir, map[string]string{"combined": "combined", "pasted": pasted, "tabbed": tabbed, "strict": "json", "loose": "json"})
	retried, want := rows["pasted"][0], fmt.Sprintf("[502 200] [%s %s]", failing.Listener.Addr(), backend.Listener.Addr())
	if fmt.Sprint(retried.Value("upstream_status"), retried.Value("upstream_addr")) != want {
		t.Errorf("the retried request is %s", retried.AppendJSON(nil))
	}
}

func TestLinesFromRealApache(t *testing.T) {
	t.Setenv("TZ", "IST-5:30")
	const (
		usual  = `LogFormat "%h %l %u %t \"%r\" %>s %b \"%{Referer}i\" \"%{User-Agent}i\"" usual`
		vhost  = `LogFormat "%v:%p %h %l %u %t \"%r\" %>s %O \"%{Referer}i\" \"%{User-Agent}i\"" vhost`
		pasted = `LogFormat "%{%d/%b/%Y %T}t.%{msec_frac}t %{%z}t %a:%{remote}p \"%u\" \"%r\" %>s %D \"%{Referer}i\"\t%{User-Agent}i" pasted`
	)
	dir, addr := t.TempDir(), devserver.FreeAddr()
	var config strings.Builder
	for _, module := range []string{"mpm_prefork", "authn_core", "authn_anon", "authz_core", "authz_user", "auth_basic"} {
		fmt.Fprintf(&config, "LoadModule %s_module /usr/lib/apache2/modules/mod_%[1]s.so\n", module)
	}
	fmt.Fprintf(&config, `ServerName h.test
		Listen %s
		PidFile apache.pid
		ErrorLog error.log
		DocumentRoot .
		%s
		%s
		%s
		CustomLog usual usual
		CustomLog vhost vhost
		CustomLog pasted pasted
		<Location /user>
			AuthType Basic
			AuthName test
			AuthBasicProvider anon
			Anonymous *
			Require valid-user
		</Location>
		`, addr, usual, vhost, pasted)
	serve(t, dir, config.String(), "apache2", "-X", "-d", dir, "-f")
	rows := compareLogs(t, addr, dir, map[string]string{"usual": "combined", "vhost": "vhost_combined", "pasted": pasted})
	if took := rows["pasted"][0].Float("request_time"); took <= 0 || rows["vhost"][0].String("host") != "h.test" {
		t.Errorf("got %s and %s", rows["pasted"][0].AppendJSON(nil), rows["vhost"][0].AppendJSON(nil))
	}
}
