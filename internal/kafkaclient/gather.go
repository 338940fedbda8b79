package kafkaclient

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/downspout-go/downspout/internal/guard"
)

// How long Gather waits for a broker once another has answered.
const (
	usualAllowance = 2 * time.Second
	// shortAllowance is for a broker that did not answer last time.
	shortAllowance = 100 * time.Millisecond
)

// An Answer is what one broker said, or why it did not.
type Answer[T any] struct {
	Addr  string
	Value T
	Err   error
}

// Gather asks brokers at once, and returns an Answer for each, in the order of their arrival. Once one has answered
// it waits only briefly for the others, so that a silent broker does not hold up the rest. A call of ask may
// therefore outlast Gather. A broker that is merely slow earns a longer wait the next time.
func Gather[T any](ctx context.Context, c *Client, addrs []string, ask func(addr string) (T, error)) []Answer[T] {
	arrivals := make(chan Answer[T], len(addrs))
	pending := map[string]time.Duration{}
	for _, addr := range addrs {
		pending[addr] = c.allowance(addr)
		go func() {
			answer, asked := Answer[T]{Addr: addr}, time.Now()
			answer.Err = guard.Call(func() (err error) {
				answer.Value, err = ask(addr)
				return err
			})
			if answer.Err == nil {
				c.allow(addr, max(usualAllowance, 2*time.Since(asked)))
			} else if ctx.Err() == nil {
				c.allow(addr, shortAllowance)
			}
			arrivals <- answer
		}()
	}

	var (
		answers       []Answer[T]
		firstAnswered time.Time
	)
	for len(pending) > 0 {
		var tooLate <-chan time.Time
		if !firstAnswered.IsZero() {
			var longest time.Duration
			for _, allowance := range pending {
				longest = max(longest, allowance)
			}
			tooLate = time.After(longest - time.Since(firstAnswered))
		}
		select {
		case answer := <-arrivals:
			delete(pending, answer.Addr)
			answers = append(answers, answer)
			if answer.Err == nil && firstAnswered.IsZero() {
				firstAnswered = time.Now()
			}
		case <-tooLate:
			for addr := range pending {
				c.allow(addr, shortAllowance)
				answers = append(answers, Answer[T]{Addr: addr, Err: fmt.Errorf("the broker at %s does not answer", addr)})
			}
			return answers
		}
	}
	return answers
}

func (c *Client) allowance(addr string) time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	return cmp.Or(c.allowances[addr], usualAllowance)
}

func (c *Client) allow(addr string, allowance time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.allowances[addr] = allowance
}

// witnesses is how many brokers a question about the whole cluster is put to. One that is cut off from the
// controller goes on answering from what it last knew, so no one broker's word is enough.
const witnesses = 3

// canvass puts one question to several of the brokers at addrs. It returns the answers of those that gave one.
func canvass[T any](ctx context.Context, c *Client, addrs []string, ask func(Broker) (T, error)) ([]T, error) {
	var responsive, silent []string
	for _, i := range rand.Perm(len(addrs)) {
		if c.allowance(addrs[i]) == shortAllowance {
			silent = append(silent, addrs[i])
		} else {
			responsive = append(responsive, addrs[i])
		}
	}
	var failure error
	for chosen := range slices.Chunk(slices.Concat(responsive, silent), witnesses) {
		var values []T
		for _, answer := range Gather(ctx, c, chosen, func(addr string) (T, error) { return ask(c.Broker(addr)) }) {
			if answer.Err == nil {
				values = append(values, answer.Value)
			} else if failure == nil || IsMistake(answer.Err) {
				failure = answer.Err
			}
		}
		if len(values) > 0 {
			return values, nil
		}
	}
	return nil, failure
}
