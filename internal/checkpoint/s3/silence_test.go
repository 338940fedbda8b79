package s3

import (
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/downspout-go/downspout/internal/checkpoint"
	"github.com/downspout-go/downspout/internal/dev/devserver"
	"github.com/downspout-go/downspout/topology"
)

func TestASlowUploadGoesOnAndASilentOneEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		defer far.Close()
		conn := watchedConn{near}
		answer := make(chan error)
		go func() {
			_, err := conn.Read(make([]byte, 1))
			answer <- err
		}()
		go func() { _, _ = io.Copy(io.Discard, far) }()
		for range 20 {
			time.Sleep(silenceLimit / 2)
			_, err := conn.Write([]byte("part"))
			succeed(t, err)
		}
		lastWrite := time.Now()
		if err := <-answer; !errors.Is(err, os.ErrDeadlineExceeded) || time.Since(lastWrite) != silenceLimit {
			t.Errorf("the wait for an answer ended with %v, %v after the upload", err, time.Since(lastWrite))
		}
	})
}

func TestARequestTimeoutIsWaitedOut(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "<Error><Code>RequestTimeout</Code><Message>idle</Message></Error>", http.StatusBadRequest)
	}))
	defer server.Close()
	useServer(t, server.Listener.Addr().String())
	t.Setenv("AWS_MAX_ATTEMPTS", "1")
	err := openS3(t, devserver.Bucket).Put("name", checkpoint.Parts([]byte("text")))
	if !topology.IsTemporary(err) || !strings.Contains(err.Error(), "RequestTimeout") {
		t.Errorf("got %v, want a temporary RequestTimeout", err)
	}
}
