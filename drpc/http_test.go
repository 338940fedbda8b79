package drpc_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/downspout-go/downspout/drpc"
	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/topologytest"
)

func serve(t *testing.T) (url string, run *topologytest.Running) {
	topo := topology.New("test")
	obey := drpc.Linear(topo, "obey", drpc.Stage{Name: "do", Bolt: obedient()})
	obey.MaxArgs = 100
	hasty := drpc.Linear(topo, "hasty", drpc.Stage{Name: "do", Bolt: obedient()})
	hasty.Function, hasty.Timeout = "In a/hurry", time.Millisecond
	run = topologytest.Start(t, topo, engine.Options{})
	mux := http.NewServeMux()
	mux.Handle("/drpc/", drpc.Server{"obey": obey, hasty.Function: hasty})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server.URL, run
}

func TestStormsHTTPAPI(t *testing.T) {
	url, _ := serve(t)
	for _, c := range []struct {
		method, path, body string
		status             int
		reply              string
	}{
		{"GET", "obey/foo.com/blog/1", "", 200, "foo.com/blog/1"},
		{"GET", "obey/http:%2F%2Fa%20b+%3Cscript%3E", "", 200, "http://a b+<script>"},
		{"GET", "obey", "", 200, ""},
		{"POST", "obey", "a\n\xff", 200, "a\n\xff"},
		{"POST", "obey", "error", 400, `{"error":"FAILED_REQUEST","errorMessage":"the call failed: obey-do: no such luck"}` + "\n"},
		{"POST", "obey/a", "b", 400, "in the body"},
		{"GET", "In%20a%2Fhurry/hang", "", 504, "SERVER_TIMEOUT"},
		{"GET", "obay/x", "", 404, `did you mean \"obey\"`},
		{"POST", "obey", strings.Repeat("x", 101), 413, "ARGUMENTS_TOO_LARGE"},
		{"DELETE", "obey", "", 405, "GET or POST"},
	} {
		request, _ := http.NewRequestWithContext(t.Context(), c.method, url+"/drpc/"+c.path, strings.NewReader(c.body))
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		reply, _ := io.ReadAll(response.Body)
		response.Body.Close()
		if response.StatusCode != c.status || !strings.Contains(string(reply), c.reply) ||
			c.status == 200 && (string(reply) != c.reply || !strings.HasPrefix(response.Header.Get("Content-Type"), "text/plain")) {
			t.Errorf("%s %s: got %d %q, want %d %q", c.method, c.path, response.StatusCode, reply, c.status, c.reply)
		}
	}
}

func TestTheClientReturnsTheServersErrors(t *testing.T) {
	url, run := serve(t)
	client := drpc.Client{URL: url + "/"}
	if got, err := client.Call(t.Context(), "obey", "héllo"); got != "héllo" {
		t.Errorf("got %q, %v", got, err)
	}
	_, err := client.Call(t.Context(), "obey", "error")
	expectFault(t, err, drpc.ErrFailed, "no such luck")
	_, err = client.Call(t.Context(), "In a/hurry", "hang")
	expectFault(t, err, drpc.ErrTimeout, "1ms")
	_, err = client.Call(t.Context(), "other", "")
	expectFault(t, err, drpc.ErrUnknown, "other")
	if err := run.Stop(); err != nil {
		t.Fatal(err)
	}
	_, err = client.Call(t.Context(), "obey", "")
	expectFault(t, err, drpc.ErrShutdown, "")
}

func TestTheClientSendsItsToken(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer sesame" {
			http.Error(w, "who?", http.StatusUnauthorized)
		}
	}))
	defer server.Close()
	if _, err := (drpc.Client{URL: server.URL, Token: "sesame"}).Call(t.Context(), "f", ""); err != nil {
		t.Error(err)
	}
	if _, err := (drpc.Client{URL: server.URL}).Call(t.Context(), "f", ""); err == nil || !strings.Contains(err.Error(), "401") {
		t.Errorf("got %v, want a 401", err)
	}
}
