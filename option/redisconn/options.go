// Package redisconn holds the options by which every component reaches Redis, and connects by them.
//
// A component has its own URL field, so that a Go literal can name it, and embeds [Options]:
//
//	&redis.PubSub{URL: "rediss://reader@cache:6379", Options: redisconn.Options{Password: secret}}
package redisconn

import (
	"cmp"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/downspout-go/downspout/option"
)

// Options are all that a connection needs beside the URL.
type Options struct {
	Password option.Secret `option:"password" doc:"The password, if it is not in url."`
	TLS      *option.TLS   `option:"tls" doc:"Connect with TLS. A rediss:// url turns it on too."`
	Cluster  bool          `option:"cluster" doc:"The host in url is a node of a Redis Cluster."`
	Sentinel *Sentinel     `option:"sentinel" doc:"The host in url is a Sentinel, which names the primary. The url's user, password and database are the primary's."`
	Nodes    []string      `option:"nodes" doc:"More Sentinels or Cluster nodes, as host:port, for when the one in url is down."`
	Timeout  time.Duration `option:"timeout" default:"10s" doc:"How long Redis may stay silent before the connection is made anew."`
}

// Sentinel says what to ask the Sentinels.
type Sentinel struct {
	Primary  string        `option:"primary,required" doc:"The name under which the Sentinels monitor the primary, such as mymaster."`
	Username string        `option:"username" doc:"The Sentinels' own ACL user."`
	Password option.Secret `option:"password" doc:"The Sentinels' own password."`
}

// go-redis would print every failed attempt to stderr. Components log each cause once instead.
func init() { logging.Disable() }

// Validate checks the options, without using the network.
func (o Options) Validate(url option.Secret) error {
	_, err := o.parse(url)
	return err
}

// parse returns the settings for the host in url.
func (o *Options) parse(url option.Secret) (*redis.Options, error) {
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
