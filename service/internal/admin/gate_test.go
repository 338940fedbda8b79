package admin

import (
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestBeyondLoopbackOnlyPublicRoutesAreOpenWithoutAToken(t *testing.T) {
	var beyondLoopback gate
	served := func(http.ResponseWriter, *http.Request) {}
	status := func(handler http.Handler) int {
		response, request := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "http://pod.example/", nil)
		request.Header.Set("Authorization", "Bearer ")
		handler.ServeHTTP(response, request)
		return response.Code
	}
	if got := status(beyondLoopback.public(http.HandlerFunc(served))); got != http.StatusOK {
		t.Errorf("a public route answers %d", got)
	}
	if got := status(beyondLoopback.private(served)); got != http.StatusForbidden {
		t.Errorf("a private route answers %d", got)
	}
}
