package redisclient

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/downspout-go/downspout/internal/guard"
	"github.com/downspout-go/downspout/internal/outage"
)

// witnesses is how many of a cluster's nodes are asked at once whether another node still belongs to it.
const witnesses = 3

// Primary returns the address of the server that now holds a key or a sharded channel. A cluster's
// answer may be out of date, and is then right in a later call.
func (c *Client) Primary(ctx context.Context, key string) (string, error) {
	if cluster, is := c.UniversalClient.(*redis.ClusterClient); is {
		defer cluster.ReloadState(ctx)
		node, err := cluster.MasterForKey(ctx, key)
		if err != nil {
			return "", err
		}
		return node.Options().Addr, nil
	}
	if c.options.Sentinel == nil {
		return c.node.Addr, nil
	}
	var failure error
	votes, best := map[string]int{}, ""
	for addr, err := range askAll(ctx, c.seeds, c.askSentinel) {
		if err != nil {
			if !Refused(failure) {
				failure = err
			}
			continue
		}
		votes[addr]++
		if votes[addr] > votes[best] {
			best = addr
		}
		if 2*votes[best] > len(c.seeds) {
			break
		}
	}
	if best == "" {
		return "", failure
	}
	return best, nil
}

// askAll asks several servers at once, so that a silent one delays nothing, and yields the answers as they come.
func askAll[T any](ctx context.Context, addrs []string, ask func(context.Context, string) (T, error)) iter.Seq2[T, error] {
	type answer struct {
		value T
		err   error
	}
	return func(yield func(T, error) bool) {
		answers := make(chan answer, len(addrs))
		for _, addr := range addrs {
			go func() {
				var value T
				err := guard.Call(func() (err error) {
					value, err = ask(ctx, addr)
					return err
				})
				answers <- answer{value, err}
			}()
		}
		for range addrs {
			var a answer
			select {
			case a = <-answers:
			case <-ctx.Done():
				a.err = ctx.Err()
			}
			if !yield(a.value, a.err) {
				return
			}
		}
	}
}

// Deposed reports whether the Sentinels, if there are any, name another primary than addr.
func (c *Client) Deposed(ctx context.Context, addr string) bool {
	if c.options.Sentinel == nil {
		return false
	}
	primary, err := c.Primary(ctx, "")
	return err == nil && primary != addr
}

func (c *Client) askSentinel(ctx context.Context, addr string) (string, error) {
	name := c.options.Sentinel.Primary
	hostPort, err := c.sentinel(addr).Do(ctx, "sentinel", "get-master-addr-by-name", name).StringSlice()
	switch {
	case errors.Is(err, redis.Nil) || err == nil && len(hostPort) != 2:
		return "", refuse("sentinel.primary",
			"the Sentinel at %s monitors no primary named %q; use a name that SENTINEL MASTERS lists", addr, name)
	case redis.IsAuthError(err) || redis.IsPermissionError(err):
		return "", refuse("sentinel.password", "the Sentinel at %s refused the user or password; "+
			"set the Sentinels' own in sentinel.username and sentinel.password", addr)
	case redis.HasErrorPrefix(err, "unknown command"):
		return "", refuse("url", "%s is not a Sentinel; name a Sentinel (usually on port 26379), or remove sentinel", addr)
	case err != nil:
		return "", err
	}
	return net.JoinHostPort(hostPort[0], hostPort[1]), nil
}

// WatchFailovers calls changed whenever a Sentinel announces a new primary, until ctx ends. It may miss an
// announcement, as when the Sentinels' user may not subscribe, so the caller also asks now and then.
func (c *Client) WatchFailovers(ctx context.Context, changed func()) {
	if c.options.Sentinel == nil {
		return
	}
	var watching sync.WaitGroup
	for _, addr := range c.seeds {
		watching.Go(func() {
			for ctx.Err() == nil {
				_ = guard.Call(func() error { return c.hearSentinel(ctx, addr, changed) }) // Primary meets the same fault.
				_ = outage.Sleep(ctx, 3*time.Second)
			}
		})
	}
	watching.Wait()
}

func (c *Client) hearSentinel(ctx context.Context, addr string, changed func()) error {
	// The Sentinel that leads a failover names the new primary from +promoted-slave on, and the others from
	// their +switch-master on.
	events := c.sentinel(addr).Subscribe(ctx, "+switch-master", "+promoted-slave")
	defer events.Close()
	defer context.AfterFunc(ctx, func() { _ = events.Close() })()
	for {
		if _, err := events.Receive(ctx); err != nil {
			return err
		}
		changed()
	}
}

// Reaches reports whether what publishers send to a channel still reaches the server at addr. A deposed primary,
// or a node that was removed from its cluster, goes on answering its subscribers, so only others can tell.
func (c *Client) Reaches(ctx context.Context, addr, channel string) (bool, error) {
	if !c.options.Cluster {
		primary, err := c.Primary(ctx, channel)
		return primary == addr, err
	}
	if member, err := c.isMember(ctx, addr); member || err != nil {
		return member, err
	}
	primary, err := c.Primary(ctx, channel)
	if err == nil && primary == addr {
		err = errors.New("the node has left the cluster, and its successor is not known yet")
	}
	return false, err
}

// isMember reports whether another node lists addr as a primary or a replica. Nodes disagree for a while in a
// failover, so one that lists it is enough.
func (c *Client) isMember(ctx context.Context, addr string) (bool, error) {
	c.mu.Lock()
	others := slices.DeleteFunc(slices.Concat(c.members, c.seeds), func(other string) bool { return other == addr })
	c.mu.Unlock()
	rand.Shuffle(len(others), func(i, j int) { others[i], others[j] = others[j], others[i] })
	if len(others) == 0 {
		others = []string{addr}
	}
	failure := errors.New("no node knows of the cluster's slots")
	answered := false
	for members, err := range askAll(ctx, others[:min(len(others), witnesses)], c.askMembers) {
		if len(members) == 0 {
			failure = cmp.Or(err, failure)
			continue
		}
		answered = true
		c.mu.Lock()
		c.members = members
		c.mu.Unlock()
		if slices.Contains(members, addr) {
			return true, nil
		}
	}
	if answered {
		return false, nil
	}
	return false, failure
}

func (c *Client) askMembers(ctx context.Context, addr string) (members []string, err error) {
	//nolint:staticcheck // The documented ACL rule allows CLUSTER SLOTS, and not its successor.
	slots, err := c.Server(addr).ClusterSlots(ctx).Result()
	for _, slot := range slots {
		for _, node := range slot.Nodes {
			members = append(members, seenFrom(addr, node.Addr))
		}
	}
	slices.Sort(members)
	return slices.Compact(members), err
}

// seenFrom returns a node's address as go-redis spells it: one with no host, or a loopback one, is on the
// machine of the node that told of it.
func seenFrom(teller, addr string) string {
	isLocal := func(host string) bool {
		ip, _ := netip.ParseAddr(host) // A name is no loopback address.
		return ip.IsLoopback() || host == "localhost"
	}
	tellerHost, _, _ := net.SplitHostPort(teller)
	host, port, _ := net.SplitHostPort(addr)
	if host == "" || isLocal(host) && !isLocal(tellerHost) {
		return net.JoinHostPort(tellerHost, port)
	}
	return addr
}
