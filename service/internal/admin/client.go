package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
)

// Get calls the service that runs on this machine with the given settings.
func Get(ctx context.Context, settings Settings, path string) (io.ReadCloser, error) {
	address, on := settings.address()
	if !on {
		return nil, errors.New("the service has no HTTP server to ask; set http.listen")
	}
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, fmt.Errorf("http.listen: %w", err)
	}
	if net.ParseIP(host).IsUnspecified() {
		host = ""
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+net.JoinHostPort(cmp.Or(host, "127.0.0.1"), port)+path, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+string(settings.Token))
	// A transport without a proxy, so that the token goes nowhere else.
	response, err := (&http.Client{Transport: new(http.Transport)}).Do(request)
	if err != nil {
		return nil, fmt.Errorf("no service answers at %s; is it running? (%w)", address, errors.Unwrap(err))
	}
	if response.StatusCode != http.StatusOK {
		defer response.Body.Close()
		reason, _ := io.ReadAll(io.LimitReader(response.Body, 4096))
		return nil, errors.New(strings.TrimSpace(string(reason)))
	}
	return response.Body, nil
}
