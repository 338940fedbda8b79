package server

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"regexp"
	"sync/atomic"
)

// statementKey holds, in a context, the statement of an insert over HTTP.
type statementKey struct{}

// httpTransport corrects the driver's requests, and its reading of the reply to an insert.
type httpTransport struct {
	*http.Transport
	loginTried, certificateRefused atomic.Bool
}

func (t *httpTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	statement, isInsert := request.Context().Value(statementKey{}).(string)
	query := request.URL.Query()
	if !isInsert || !query.Has("query") {
		return t.send(request)
	}
	// The driver cuts a statement with a regular expression, which drops a SELECT and trips over quoted names.
	query.Set("query", statement)
	request.URL.RawQuery = query.Encode()
	reply, err := t.send(request)
	if err != nil {
		return nil, err
	}
	return judgeInsert(reply)
}

func (t *httpTransport) send(request *http.Request) (*http.Response, error) {
	// The driver takes a user with no password to log in by certificate. There may be none, or it may be for a
	// proxy, which only the server's answer to the first request can tell.
	const byCertificate = "X-ClickHouse-SSL-Certificate-Auth"
	if t.TLSClientConfig != nil && len(t.TLSClientConfig.Certificates) == 0 || t.certificateRefused.Load() {
		request.Header.Del(byCertificate)
	}
	reply, err := t.Transport.RoundTrip(request)
	if err != nil || t.loginTried.Swap(true) || request.Header.Get(byCertificate) != "on" || request.GetBody == nil ||
		reply.StatusCode != http.StatusUnauthorized && reply.StatusCode != http.StatusForbidden {
		return reply, err
	}
	_ = reply.Body.Close()
	t.certificateRefused.Store(true)
	again := request.Clone(request.Context())
	if again.Body, err = request.GetBody(); err != nil {
		return nil, err
	}
	return t.send(again)
}

var (
	exceptionText = regexp.MustCompile(`(?s)Code: \d+\. .*`)
	errNoReceipt  = errors.New("the reply to an insert is not ClickHouse's, which is empty")
)

// judgeInsert turns a reply that only looks like success into a failure. A server that has sent status 200
// reports a later exception in a header or in the body, and the driver knows only the body's form since 25.8.
func judgeInsert(reply *http.Response) (*http.Response, error) {
	reply.Header.Del("Location") // A redirect would be followed without the rows.
	if reply.StatusCode != http.StatusOK {
		return reply, nil
	}
	body, err := io.ReadAll(io.LimitReader(reply.Body, 64<<10))
	_ = reply.Body.Close()
	switch exception := exceptionText.Find(body); {
	case exception != nil, reply.Header.Get("X-ClickHouse-Exception-Code") != "":
		reply.StatusCode, body = http.StatusInternalServerError, exception
	case err != nil:
		return nil, err
	case len(bytes.TrimSpace(body)) > 0:
		return nil, errNoReceipt
	}
	reply.Body = io.NopCloser(bytes.NewReader(body))
	return reply, nil
}
