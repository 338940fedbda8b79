package http_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/downspout-go/downspout/batching"
	"github.com/downspout-go/downspout/bolts/parse"
	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/option"
	httpsink "github.com/downspout-go/downspout/sinks/http"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/topologytest"
)

type request struct {
	*http.Request
	body string
}

func (r request) key() string { return r.Header.Get("Idempotency-Key") }

// A receiver keeps what it is sent. Answer returns the status for a request, which is the nth from 0.
type receiver struct {
	url option.Secret

	mu       sync.Mutex
	requests []request
}

func newReceiver(t *testing.T, answer func(r request, n int) int) *receiver {
	rec := new(receiver)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		got := request{r, string(body)}
		rec.mu.Lock()
		n := len(rec.requests)
		rec.requests = append(rec.requests, got)
		rec.mu.Unlock()
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(answer(got, n))
		_, _ = w.Write(body)
	}))
	t.Cleanup(server.Close)
	rec.url = option.Secret(server.URL)
	return rec
}

func accept(request, int) int { return http.StatusOK }

func (r *receiver) got() []request {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.requests)
}

func (r *receiver) bodies() (bodies []string) {
	for _, got := range r.got() {
		bodies = append(bodies, got.body)
	}
	return bodies
}

func start(t *testing.T, sink *httpsink.Sink, state string, lines ...string) *topologytest.Running {
	topo := topology.New("alerts")
	topo.Spout("lines", topologytest.Messages(lines...))
	topo.Bolt("parse", &parse.Bolt{Format: []string{"json"}}).From("lines").Parallelism(1)
	topo.Bolt("alerts", sink).From("parse")
	return topologytest.Start(t, topo, engine.Options{State: state})
}

func send(t *testing.T, sink *httpsink.Sink, lines ...string) *topologytest.Running {
	t.Helper()
	run := start(t, sink, t.TempDir(), lines...)
	if err := run.Wait(); err != nil {
		t.Fatal(err)
	}
	return run
}

func statuses(codes ...int) (lines []string) {
	for _, code := range codes {
		lines = append(lines, fmt.Sprintf(`{"status":%d,"host":"a b"}`, code))
	}
	return lines
}

func TestBodies(t *testing.T) {
	only := []string{"status"}
	for _, c := range []struct {
		sink        httpsink.Sink
		contentType string
		want        []string
	}{
		{httpsink.Sink{Fields: only}, "application/json", []string{`{"status":500}`, `{"status":503}`}},
		{httpsink.Sink{Fields: only, URL: "/{{host}}"}, "application/json", []string{`{"status":500}`, `{"status":503}`}},
		{httpsink.Sink{Fields: only, Per: "batch"}, "application/json", []string{`[{"status":500},{"status":503}]`}},
		{httpsink.Sink{Body: "{\"s\":\n{{ status }}}\n", Per: "batch", Format: "jsonl"}, "application/x-ndjson", []string{"{\"s\": 500}\n{\"s\": 503}\n"}},
		{httpsink.Sink{Fields: []string{"status", "host"}, Format: "form"}, "application/x-www-form-urlencoded", []string{"host=a+b&status=500", "host=a+b&status=503"}},
		{httpsink.Sink{Body: "{{status}}!", Per: "batch", Format: "text"}, "text/plain; charset=utf-8", []string{"500!\n503!\n"}},
		{httpsink.Sink{Method: "get"}, "", []string{"", ""}},
	} {
		rec := newReceiver(t, accept)
		c.sink.URL = rec.url + c.sink.URL
		c.sink.Batch.Interval = option.None
		send(t, &c.sink, statuses(500, 503)...)
		if got := rec.bodies(); !slices.Equal(got, c.want) || rec.got()[0].Header.Get("Content-Type") != c.contentType {
			t.Errorf("got %q as %s, want %q", got, rec.got()[0].Header.Get("Content-Type"), c.want)
		}
	}
}

func TestValuesStayText(t *testing.T) {
	const value = "a/b?c=d&e=f#g %41+\",\"admin\":true,\"x\":\"\\\r\nX-Admin: 1 {{status}}"
	quoted, _ := json.Marshal(value)
	line := `{"status":500,"user_agent":` + string(quoted) + `}`
	const spelt = `a/b?c=d&e=f#g %41+","admin":true,"x":"\\x0D\x0AX-Admin: 1 {{status}}`

	rec := newReceiver(t, accept)
	send(t, &httpsink.Sink{
		URL:     rec.url + "/agents/{{user_agent}}?q={{user_agent}}",
		Headers: []httpsink.Header{{Name: "X-Agent", Value: "is {{user_agent}}"}},
		Body:    `{"text": "\"{{user_agent}}\" got {{status}}", "agent": {{user_agent}}, "status": {{status}}, "key": {{_idempotency_key}}}`,
	}, line)
	send(t, &httpsink.Sink{URL: rec.url, Format: "form", Body: "q={{user_agent}}"}, line)
	send(t, &httpsink.Sink{URL: rec.url, Format: "text", Body: "{{user_agent}}"}, line)

	got := rec.got()[0]
	if got.URL.Path != "/agents/"+value || strings.Count(got.URL.EscapedPath(), "/") != 2 || got.URL.Query().Get("q") != value || len(got.URL.Query()) != 1 {
		t.Errorf("the url is %s", got.URL)
	}
	if got.Header.Get("X-Agent") != "is "+spelt || got.Header.Get("X-Admin") != "" {
		t.Errorf("the headers are %v", got.Header)
	}
	var body map[string]any
	want := map[string]any{"text": `"` + value + `" got 500`, "agent": value, "status": 500.0, "key": got.key()}
	if err := json.Unmarshal([]byte(got.body), &body); err != nil || !reflect.DeepEqual(body, want) {
		t.Errorf("the body is %s", got.body)
	}
	if form, _ := url.ParseQuery(rec.bodies()[1]); !reflect.DeepEqual(form, url.Values{"q": {value}}) || rec.bodies()[2] != spelt {
		t.Errorf("the form and the text are %q", rec.bodies()[1:])
	}
}

func TestAValueCannotLeaveItsPath(t *testing.T) {
	rec := newReceiver(t, accept)
	run := send(t, &httpsink.Sink{URL: rec.url + "/hosts/{{host}}/alerts"}, `{"host":".."}`, `{"host":"../admin"}`, `{"host":"a..b"}`)
	if got := rec.got(); len(got) != 1 || got[0].URL.Path != "/hosts/a..b/alerts" || len(run.DeadLetters()) != 2 {
		t.Errorf("%d requests, and the dead letters %v", len(got), run.DeadLetters())
	}
}

func TestARowIsRetriedUnderItsKeyAndNoOtherIsRepeated(t *testing.T) {
	answers := []int{200, 400, 503, 401, 302, 204, 200}
	rec := newReceiver(t, func(_ request, n int) int { return answers[n] })
	run := send(t, &httpsink.Sink{URL: rec.url + "/hook/sesame", Body: "{{status}}", Batch: batching.Limits{Interval: option.None}},
		statuses(501, 502, 503, 504)...)
	if got := strings.Join(rec.bodies(), " "); got != "501 502 503 503 503 503 504" {
		t.Errorf("sent %s", got)
	}
	keys := map[string]string{}
	for _, got := range rec.got() {
		keys[got.key()] = got.body
	}
	if letters := run.DeadLetters(); len(keys) != 4 || len(letters) != 1 || !strings.Contains(letters[0].Reason, "answered 400 Bad Request") {
		t.Errorf("the keys are %v, and the dead letters %v", keys, letters)
	}
	if delivered := run.Meter("alerts", "rows_delivered_total"); delivered != 3 || strings.Contains(run.Logs(), "sesame") {
		t.Errorf("%d rows were delivered, and the log is:\n%s", delivered, run.Logs())
	}
}

func TestKeysOutlastACrash(t *testing.T) {
	for _, per := range []string{"row", "batch"} {
		arrived := make(chan struct{})
		rec := newReceiver(t, func(r request, n int) int {
			if n == 0 {
				close(arrived)
				<-r.Context().Done()
			}
			return http.StatusOK
		})
		state := t.TempDir()
		sink := func() *httpsink.Sink {
			return &httpsink.Sink{URL: rec.url, Per: per, Fields: []string{"status"}, Batch: batching.Limits{Size: 2}}
		}
		run := start(t, sink(), state, statuses(500, 503)...)
		<-arrived
		run.Kill()
		if err := start(t, sink(), state, statuses(500, 503)...).Wait(); err != nil {
			t.Fatal(err)
		}
		got := rec.got()
		if want := map[string]int{"row": 3, "batch": 2}[per]; len(got) != want || got[0].key() != got[1].key() || got[0].body != got[1].body {
			t.Errorf("per %s: sent %q, the first two under %s and %s", per, rec.bodies(), got[0].key(), got[1].key())
		}
	}
}

func TestARejectedBatchIsHalvedUntilTheBadRowStandsAlone(t *testing.T) {
	rec := newReceiver(t, func(r request, _ int) int {
		switch {
		case strings.Count(r.body, ",") > 2:
			return http.StatusRequestEntityTooLarge
		case strings.Contains(r.body, "502"):
			return http.StatusUnprocessableEntity
		}
		return http.StatusOK
	})
	run := send(t, &httpsink.Sink{URL: rec.url, Per: "batch", Body: "{{status}}", Batch: batching.Limits{Interval: option.None}},
		statuses(500, 501, 502, 503)...)
	if got := strings.Join(rec.bodies(), " "); got != "[500,501,502,503] [500,501] [502,503] [502] [503]" || len(run.DeadLetters()) != 1 {
		t.Errorf("sent %s, with the dead letters %v", got, run.DeadLetters())
	}
}

func TestRetryAfterIsWaitedFor(t *testing.T) {
	var times []time.Time
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		times = append(times, time.Now())
		if len(times) == 1 {
			w.Header().Set("Retry-After", "1")
			w.WriteHeader(http.StatusTooManyRequests)
		}
	}))
	send(t, &httpsink.Sink{URL: option.Secret(server.URL)}, statuses(500)...)
	server.Close()
	if len(times) != 2 || times[1].Sub(times[0]) < time.Second {
		t.Errorf("the requests came at %v", times)
	}
}

func TestMistakesAreNamedWithoutTheSecret(t *testing.T) {
	rec := newReceiver(t, accept)
	hook := rec.url + "/sesame"
	for want, sink := range map[string]*httpsink.Sink{
		"url: may have {{field}} only in its path": {URL: rec.url + "{{host}}/sesame"},
		"url: must look like":                      {URL: "sesame"},
		"url: names a field":                       {URL: hook + "/{{host}}", Per: "batch"},
		"body: is not JSON":                        {URL: hook, Body: `{"text": errors on {{host}}}`},
		"body: is required":                        {URL: hook, Format: "text"},
		`body: there is no field "_rwa"`:           {URL: hook, Body: `{{_rwa}}`},
		"headers.0.name: is not a header's name":   {URL: hook, Headers: []httpsink.Header{{Name: "Authorization: sesame", Value: "x"}}},
		"headers.0.value: has a line break":        {URL: hook, Headers: []httpsink.Header{{Name: "A", Value: "sesame\n"}}},
		"method: is get":                           {URL: hook, Method: "get", Body: "{}"},
	} {
		if err := fmt.Sprint(start(t, sink, "", statuses(500)...).Wait()); !strings.Contains(err, want) || strings.Contains(err, "sesame") {
			t.Errorf("want %q in: %s", want, err)
		}
	}
}
