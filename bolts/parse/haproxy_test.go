package parse_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/downspout-go/downspout/internal/dev/devserver"
)

func TestLinesFromRealHAProxy(t *testing.T) {
	t.Setenv("TZ", "UTC")
	backend := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "hello") }))
	defer backend.Close()
	const captured = "http-request capture req.hdr(User-Agent) len 99\n"
	const agent = `"capture_req_hdr_0":"a \"b\" c"`
	proxies := []struct{ setting, format, want, addr string }{
		{setting: "option httplog\n", format: "haproxy", want: `"server":"one"`},
		{setting: captured, format: `log-format "%ci:%cp [%tr] %ST %B %hr %hs %{+Q}r"`, want: `"request_headers":"a #22b#22 c"`},
		{format: `log-format "%ci:%cp [%tr] %ft %b/%s %TR/%Ta %ST %B %hr %hs %{+Q}r"`, want: `"request_headers":null`},
		{setting: captured, format: `log-format "%ci [%trg] %ST %HM %HU %HV %{+Q}[capture.req.hdr(0)] %Tt"`, want: agent},
		{setting: captured, format: `log-format "%ci %Ts.%ms %ST %{+Q,+E}[capture.req.hdr(0)] %HM %HP%HQ"`, want: agent},
		{setting: captured, format: `log-format "%{+Q}o %{-Q}ci - - [%trg] %r %ST %B %cp %ft %b %s %tsc %CC %hr %si %Ta"`, want: `"server":"one"`},
	}
	logs, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer logs.Close()
	config := fmt.Sprintf("defaults\nmode http\nlog %s local0\ntimeout client 1m\ntimeout server 1m\ntimeout connect 1m\n", logs.LocalAddr())
	for i := range proxies {
		p := &proxies[i]
		p.addr = devserver.FreeAddr()
		config += fmt.Sprintf("listen web%d\nbind %s\nserver one %s\n%s", i, p.addr, backend.Listener.Addr(), p.setting)
		if p.format != "haproxy" {
			config += p.format + "\n"
		}
	}
	serve(t, t.TempDir(), config, "haproxy", "-db", "-f")
	for _, p := range proxies {
		start := time.Now().Truncate(time.Second)
		sent{method: "GET", uri: "/a?b=1", agent: `a "b" c`}.send(t, p.addr)
		line := make([]byte, 2048)
		_ = logs.SetReadDeadline(time.Now().Add(time.Minute))
		size, _, err := logs.ReadFrom(line)
		if err != nil {
			t.Fatal(err)
		}
		d := newDirect(t, formats(p.format), everything)
		d.check(p.format, lineCase{string(line[:size]), `{"remote_addr":"127.0.0.1","status":200,"method":"GET","uri":"/a?b=1",` + p.want + `}`})
		if d.out.Len() == 1 && (d.out.Tuple(0).Time("time").Before(start.Add(-time.Second)) || d.out.Tuple(0).Time("time").After(time.Now())) {
			t.Errorf("%s has the wrong time in %s", line[:size], d.out.Tuple(0).AppendJSON(nil))
		}
	}
}
