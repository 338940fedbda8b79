package http

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/downspout-go/downspout/internal/outage"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

const (
	// maxRetryAfter keeps a mistaken Retry-After from stopping alerts for hours.
	maxRetryAfter = 5 * time.Minute
	// maxReply is how much of a reply is read, so that its connection can be used again.
	maxReply = 64 << 10
)

// A courier sends batches. None of its errors has the URL, which may be secret, or the reply, which may repeat a row.
type courier struct {
	shape     *shape
	client    *http.Client
	notBefore time.Time // from Retry-After

	// How far the batch with this token has come, so that a retry sends no row that was answered.
	token    string
	answered int
	rejected map[int]error
}

func newCourier(s *Sink, shape *shape) (*courier, error) {
	config, err := s.TLS.Config()
	if err != nil {
		return nil, err
	}
	transport := &http.Transport{
		Proxy: http.ProxyFromEnvironment, TLSClientConfig: config, ForceAttemptHTTP2: true, IdleConnTimeout: time.Minute,
	}
	// Following a redirect could turn a POST into a GET, or take the headers to another server.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &courier{shape: shape, client: &http.Client{Transport: transport, Timeout: s.Timeout, CheckRedirect: stay}}, nil
}

// A rejection is an answer that sending the same rows again would not change.
type rejection struct{ error }

// Deliver implements topology.Courier.
func (c *courier) Deliver(ctx context.Context, batch topology.Batch) error {
	var rows []tuple.Tuple
	for _, frame := range batch.Frames {
		for row := range frame.Len() {
			rows = append(rows, frame.Tuple(row))
		}
	}
	if c.shape.perBatch {
		return c.deliverWhole(ctx, rows, batch.Token)
	}
	return c.deliverEach(ctx, rows, batch.Token)
}

// deliverWhole halves a batch that is rejected, until the rows at fault stand alone.
func (c *courier) deliverWhole(ctx context.Context, rows []tuple.Tuple, token string) error {
	err := c.send(ctx, rows, idempotencyKey(token, -1))
	if !errors.As(err, new(rejection)) {
		return err
	}
	if len(rows) == 1 {
		return &topology.Refusal{Rejected: map[int]error{0: err}}
	}
	parts := make([]int, len(rows))
	for row := len(rows) / 2; row < len(rows); row++ {
		parts[row] = 1
	}
	return &topology.Refusal{Parts: parts}
}

// deliverEach refuses nothing until every row is answered. A refusal numbers the remaining rows anew, which would
// give them the keys of others.
func (c *courier) deliverEach(ctx context.Context, rows []tuple.Tuple, token string) error {
	if c.token != token {
		c.token = token
		c.answered = 0
		c.rejected = map[int]error{}
	}
	for ; c.answered < len(rows); c.answered++ {
		err := c.send(ctx, rows[c.answered:c.answered+1], idempotencyKey(token, c.answered))
		if errors.As(err, new(rejection)) {
			c.rejected[c.answered] = err
		} else if err != nil {
			return err
		}
	}
	if len(c.rejected) == 0 {
		return nil
	}
	return &topology.Refusal{Rejected: c.rejected, Delivered: slices.Repeat([]bool{true}, len(rows))}
}

// idempotencyKey has the form of a UUID, which some receivers ask for.
func idempotencyKey(token string, row int) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s %d", token, row))
	sum[6] = sum[6]&0x0f | 0x80 // Version 8 is for UUIDs that are made in one's own way.
	sum[8] = sum[8]&0x3f | 0x80
	return fmt.Sprintf("%x-%x-%x-%x-%x", sum[:4], sum[4:6], sum[6:8], sum[8:10], sum[10:16])
}

func (c *courier) send(ctx context.Context, rows []tuple.Tuple, key string) error {
	request, err := c.shape.request(ctx, rows, key)
	if err != nil {
		return rejection{err}
	}
	if wait := time.Until(c.notBefore); wait > 0 {
		if err := outage.Sleep(ctx, wait); err != nil {
			return err
		}
	}
	response, err := c.client.Do(request)
	if withURL, hasURL := errors.AsType[*url.Error](err); hasURL {
		err = withURL.Err
	}
	if err != nil {
		return fmt.Errorf("sending to %s: %w", request.URL.Host, err)
	}
	defer response.Body.Close()
	_, _ = io.CopyN(io.Discard, response.Body, maxReply)
	return c.judge(response)
}

func (c *courier) judge(response *http.Response) error {
	status := response.StatusCode
	if status >= 200 && status < 300 {
		return nil
	}
	err := fmt.Errorf("%s answered %d %s", response.Request.URL.Host, status, http.StatusText(status))
	switch status {
	case http.StatusBadRequest, http.StatusRequestEntityTooLarge, http.StatusRequestURITooLong,
		http.StatusUnprocessableEntity, http.StatusRequestHeaderFieldsTooLarge:
		return rejection{err}
	case http.StatusNotFound, http.StatusGone:
		if slices.ContainsFunc(c.shape.uses(), func(u use) bool { return u.option == "url" }) {
			return rejection{err} // The row chose the URL.
		}
	}
	if status >= 300 && status < 400 {
		return fmt.Errorf("%w, and redirects are not followed; give url the new address", err)
	}
	c.notBefore = time.Now().Add(min(retryAfter(response), maxRetryAfter))
	return err
}

func retryAfter(response *http.Response) time.Duration {
	value := response.Header.Get("Retry-After")
	if at, err := http.ParseTime(value); err == nil {
		return time.Until(at)
	}
	wait, _ := time.ParseDuration(value + "s") // Without one, the engine's own back-off is enough.
	return wait
}

// Close implements io.Closer.
func (c *courier) Close() error {
	c.client.CloseIdleConnections()
	return nil
}
