package drpc

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/downspout-go/downspout/internal/suggest"
)

// A Server is a set of functions by name. As an http.Handler, mounted at /drpc/, it speaks Storm's API:
//
//	POST /drpc/{function}         the body is the arguments
//	GET  /drpc/{function}/{args}
//	GET  /drpc/{function}         no arguments
//
// A result is sent as it is. An error is JSON, with the keys error and errorMessage. The server does not
// check who is calling. Behind an http.ServeMux, which tidies paths, a GET must write // and /../ with %2F.
type Server map[string]*Spout

// Call calls a function in this process.
func (s Server) Call(ctx context.Context, function, args string) (string, error) {
	spout, err := s.find(function)
	if err != nil {
		return "", err
	}
	return spout.Call(ctx, args)
}

func (s Server) find(function string) (*Spout, error) {
	const longestName = 100 // Looking for the nearest name takes time.
	if spout := s[function]; spout != nil {
		return spout, nil
	}
	if len(s) == 0 || len(function) > longestName {
		return nil, fmt.Errorf("%w %.*q", ErrUnknown, longestName, function)
	}
	return nil, fmt.Errorf("%w %q; %s", ErrUnknown, function, suggest.Hint(function, slices.Sorted(maps.Keys(s))))
}

// faults are the errors as HTTP has them. The first three are Storm's.
var faults = []struct {
	err    error
	status int
	name   string
}{
	{ErrFailed, http.StatusBadRequest, "FAILED_REQUEST"},
	{ErrShutdown, http.StatusServiceUnavailable, "SERVER_SHUTDOWN"},
	{ErrTimeout, http.StatusGatewayTimeout, "SERVER_TIMEOUT"},
	{ErrUnknown, http.StatusNotFound, "UNKNOWN_FUNCTION"},
	{ErrTooLarge, http.StatusRequestEntityTooLarge, "ARGUMENTS_TOO_LARGE"},
	{ErrBusy, http.StatusTooManyRequests, "TOO_MANY_CALLS"},
}

type faultBody struct {
	Name    string `json:"error"`
	Message string `json:"errorMessage"`
}

// ServeHTTP implements http.Handler.
func (s Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodGet && r.Method != http.MethodPost {
		w.Header().Set("Allow", "GET, POST")
		http.Error(w, "call a function with GET or POST", http.StatusMethodNotAllowed)
		return
	}
	w.Header().Set("X-Content-Type-Options", "nosniff") // A result may repeat the arguments, and must stay text.
	result, err := s.serve(r)
	if err == nil {
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		_, _ = io.WriteString(w, result)
		return
	}
	status, body := http.StatusInternalServerError, faultBody{"INTERNAL_ERROR", err.Error()}
	for _, fault := range faults {
		if errors.Is(err, fault.err) {
			status, body.Name = fault.status, fault.name
			break
		}
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}

func (s Server) serve(r *http.Request) (string, error) {
	function, args, hasArgs := strings.Cut(strings.TrimPrefix(r.URL.EscapedPath(), "/drpc/"), "/")
	function, _ = url.PathUnescape(function) // EscapedPath is always valid.
	args, _ = url.PathUnescape(args)
	spout, err := s.find(function)
	if err != nil {
		return "", err
	}
	if r.Method == http.MethodPost {
		if hasArgs && args != "" {
			return "", fmt.Errorf("%w: a POST has its arguments in the body, not in the path", ErrFailed)
		}
		if _, err := spout.awaitReader(r.Context()); err != nil { // Until then the limits lack their defaults.
			return "", err
		}
		body, err := io.ReadAll(io.LimitReader(r.Body, int64(spout.MaxArgs)+1))
		if err != nil {
			return "", err
		}
		args = string(body)
	}
	return spout.Call(r.Context(), args)
}
