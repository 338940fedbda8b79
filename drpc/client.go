package drpc

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/tuple"
)

// A Client calls functions over HTTP, on Downspout or on Storm.
type Client struct {
	// URL is the server's, without /drpc: for example http://127.0.0.1:9464.
	URL string
	// Token, if set, is sent as a bearer token.
	Token option.Secret
	// HTTP is http.DefaultClient unless set.
	HTTP *http.Client
}

// Call calls a function. When ctx ends, the server stops working on the call.
func (c Client) Call(ctx context.Context, function, args string) (string, error) {
	target := strings.TrimSuffix(c.URL, "/") + "/drpc/" + url.PathEscape(function)
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, target, strings.NewReader(args))
	if err != nil {
		return "", err
	}
	if c.Token != "" {
		request.Header.Set("Authorization", "Bearer "+string(c.Token))
	}
	response, err := cmp.Or(c.HTTP, http.DefaultClient).Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return "", err
	}
	if response.StatusCode == http.StatusOK {
		return string(body), nil
	}
	var reported faultBody
	_ = json.Unmarshal(body, &reported) // Any other reply is quoted below.
	for _, fault := range faults {
		if fault.name == reported.Name {
			return "", remoteError{fault.err, reported.Message}
		}
	}
	return "", fmt.Errorf("the DRPC server answered %s: %s", response.Status, tuple.Quote(body))
}

type remoteError struct {
	kind    error
	message string
}

func (e remoteError) Error() string { return cmp.Or(e.message, e.kind.Error()) }
func (e remoteError) Unwrap() error { return e.kind }
