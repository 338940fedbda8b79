package redisclient

import (
	"cmp"
	"net"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/option/redisconn"
)

// Validate checks the options, without using the network.
func Validate(url option.Secret, o redisconn.Options) error {
	_, err := parse(url, &o)
	return err
}

// parse fills in the options' defaults, and returns the settings for the host in url.
func parse(url option.Secret, o *redisconn.Options) (*redis.Options, error) {
	if err := option.Complete(o); err != nil {
		return nil, err
	}
	text := strings.TrimSpace(string(url))
	if !strings.Contains(text, "://") {
		text = "redis://" + text
	}
	node, err := redis.ParseURL(text)
	switch {
	case err != nil: // Its text may quote the password.
		return nil, option.Errorf("url", "is not a Redis URL; write redis://[user:password@]host[:port][/database], with any special character of the password percent-encoded")
	case o.Cluster && o.Sentinel != nil:
		return nil, option.Errorf("cluster", "cannot be combined with sentinel; keep the one that the servers run")
	case o.Cluster && node.DB != 0:
		return nil, option.Errorf("url", "names database %d, but a Redis Cluster has only database 0; remove it", node.DB)
	case len(o.Nodes) > 0 && !o.Cluster && o.Sentinel == nil:
		return nil, option.Errorf("nodes", "are only for a cluster or Sentinels; set cluster or sentinel too")
	}
	for i, addr := range o.Nodes {
		if _, _, err := net.SplitHostPort(addr); err != nil || strings.ContainsAny(addr, "/@") {
			return nil, option.Errorf("nodes."+strconv.Itoa(i), "must be host:port, such as redis-2:6379")
		}
	}
	if o.TLS != nil {
		if node.TLSConfig, err = o.TLS.Config(); err != nil {
			return nil, err
		}
	} else if node.TLSConfig != nil {
		node.TLSConfig.ServerName = "" // Each node is known by its own name.
	}
	node.Password = cmp.Or(string(o.Password), node.Password)
	node.Protocol, node.DisableIdentity = 2, true
	node.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	// A retry by go-redis could run a command twice unseen.
	node.MaxRetries, node.DialerRetries = -1, 1
	node.DialTimeout, node.ReadTimeout, node.WriteTimeout = o.Timeout, o.Timeout, o.Timeout
	node.ContextTimeoutEnabled = true
	return node, nil
}
