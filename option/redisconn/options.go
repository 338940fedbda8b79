// Package redisconn holds the options by which every component reaches Redis.
//
// A component has its own URL field, so that a Go literal can name it, and embeds [Options]:
//
//	&redis.PubSub{URL: "rediss://reader@cache:6379", Options: redisconn.Options{Password: secret}}
package redisconn

import (
	"time"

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
	Primary  string        `option:"primary,required" doc:"The Sentinels' name for the primary, such as mymaster."`
	Username string        `option:"username" doc:"The Sentinels' own ACL user."`
	Password option.Secret `option:"password" doc:"The Sentinels' own password."`
}
