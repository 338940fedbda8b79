package rig

import (
	"context"
	"fmt"
	"io"
	"net/http"
)

// Get fetches a page from the service whose http.listen is address. Any status but 200 is an error.
func Get(ctx context.Context, address, path string) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+path, nil)
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode == http.StatusOK {
		return response.Body, nil
	}
	defer response.Body.Close()
	reason, _ := io.ReadAll(response.Body)
	return nil, fmt.Errorf("%s: %s: %s", path, response.Status, reason)
}
