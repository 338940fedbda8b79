package redisclient

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"syscall"

	"github.com/redis/go-redis/v9"

	"github.com/downspout-go/downspout/option"
)

// A refusal is a fault that waiting alone will not cure.
type refusal struct{ error }

func (r refusal) Unwrap() error { return r.error }

func refuse(key, format string, args ...any) error {
	return &option.Error{Key: key, Err: refusal{fmt.Errorf(format, args...)}}
}

// Refused reports whether an error from [Client.Explain] needs a change of the config or of Redis.
// At start such an error ends the run; later it is retried like any other.
func Refused(err error) bool { return errors.As(err, new(refusal)) }

// Explain turns an error into one sentence that names the option to change, if there is one. The
// subject is the option that names the keys or channels in use.
func (c *Client) Explain(err error, subject string) error {
	if err == nil || errors.As(err, new(*option.Error)) {
		return err
	}
	secret := "url"
	if c.options.Password != "" {
		secret = "password"
	}
	var unknownHost *net.DNSError
	var certificate *tls.CertificateVerificationError
	says := func(text string) bool { return strings.Contains(err.Error(), text) }
	switch {
	case errors.As(err, &unknownHost):
		return option.Errorf("url", "the host %q is unknown; check its spelling", unknownHost.Name)
	case errors.As(err, &certificate):
		return refuse("tls", "the server's certificate is not accepted (%w); set tls.ca or tls.server_name", certificate.Err)
	case errors.As(err, new(tls.RecordHeaderError)):
		return refuse("tls", "the server does not speak TLS on this port; remove tls, and use a redis:// url")
	case says("tls: certificate required") || says("tls: unknown certificate authority") || says("tls: bad certificate"):
		return refuse("tls.cert", "the server wants a client certificate from an authority that it trusts; set tls.cert and tls.key")
	case says("NOAUTH"):
		return refuse(secret, "Redis wants a password; put it in url, as in redis://user:password@host, or in password")
	case says("WRONGPASS") || says("without any password configured"):
		return refuse(secret, "Redis refused the user or the password; correct them")
	case says("NOPERM") || says("The user executing the script") || says("ACL failure in script"):
		return refuse(subject, "Redis denies the user in url (%w); grant it with ACL SETUSER, or use another user", err)
	case says("WRONGTYPE"):
		return refuse(subject, "the key holds another type of value in Redis; name another key")
	case says("DB index is out of range"):
		return refuse("url", "Redis has no database %d; name another", c.node.DB)
	case says("cluster support disabled"):
		return refuse("cluster", "the server is not part of a Redis Cluster; remove cluster")
	case redis.HasErrorPrefix(err, "MOVED") && !c.options.Cluster:
		return refuse("cluster", "the server is part of a Redis Cluster; set cluster to true")
	case says("CROSSSLOT"):
		return refuse(subject, "the server spreads keys over shards, and the spout's own keys must be on the list's; "+
			"set cluster to true if it speaks the cluster protocol, or else give the list's name a hash tag, as in {logs}")
	case redis.HasErrorPrefix(err, "unknown command"):
		return refuse("url", "the server is too old for this component, or is not Redis (%.60s); use Redis 7 or later", err)
	case errors.Is(err, syscall.ECONNREFUSED):
		return option.Errorf("url", "%w; start Redis, or correct the host and port", err)
	case errors.Is(err, os.ErrDeadlineExceeded):
		return fmt.Errorf("no word from Redis for %s (%w)", c.Timeout(), err)
	case errors.Is(err, io.EOF):
		return errors.New("the server closed the connection")
	}
	return err
}
