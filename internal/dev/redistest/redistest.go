// Package redistest gives tests real Redis servers in groups: behind a Sentinel, as a cluster, and with TLS.
package redistest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"math/big"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"github.com/downspout-go/downspout/internal/dev/devserver"
	"github.com/downspout-go/downspout/internal/dev/servertest"
	"github.com/downspout-go/downspout/internal/redisclient"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/option/redisconn"
)

// Tests make connections fail on purpose, and go-redis would print each failure.
func init() { logging.Disable() }

// A Redis is a deployment, and how to reach it.
type Redis struct {
	*redisclient.Client
	URL     option.Secret
	Options redisconn.Options
	// Servers start with the primary that holds the key "logs", and its replica if there is one.
	Servers []*devserver.Server
	// FailOver promotes that replica, once it has caught up. It kills the primary first, unless that is to
	// go on as if it were cut off from the others.
	FailOver func(kill bool)

	t testing.TB
}

// Connect returns the deployment at url.
func Connect(t testing.TB, url string, options redisconn.Options, servers ...*devserver.Server) *Redis {
	t.Helper()
	client, err := redisclient.New(option.Secret(url), options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = client.Close() })
	return &Redis{Client: client, URL: option.Secret(url), Options: options, Servers: servers, t: t}
}

// Single starts one server.
func Single(t testing.TB, args ...string) *Redis {
	t.Helper()
	server := servertest.Redis(t, args...)
	return Connect(t, "redis://"+server.Addr, redisconn.Options{}, server)
}

// Must runs a command and returns its reply as text.
func (r *Redis) Must(args ...any) string {
	r.t.Helper()
	reply, err := r.Do(r.t.Context(), args...).Result()
	if err != nil && !errors.Is(err, redis.Nil) {
		r.t.Fatalf("%.80v: %v", args, err)
	}
	return fmt.Sprint(reply)
}

// Await repeats a command until its reply contains want.
func (r *Redis) Await(want string, args ...any) {
	r.t.Helper()
	servertest.Eventually(r.t, func() error {
		if reply, err := r.Do(r.t.Context(), args...).Result(); err != nil || !strings.Contains(fmt.Sprint(reply), want) {
			return fmt.Errorf("%v gave %v (%w), not %q", args, reply, err, want)
		}
		return nil
	})
}

// catchUp waits until a replica has all that its primary has.
func catchUp(primary, replica *Redis) {
	replica.Await("master_link_status:up", "info", "replication")
	offset := func(r *Redis) (n int) {
		_, rest, _ := strings.Cut(r.Must("info", "replication"), "master_repl_offset:")
		_, _ = fmt.Sscan(rest, &n) // Zero only makes the wait longer.
		return n
	}
	goal := offset(primary)
	servertest.Eventually(primary.t, func() error {
		if at := offset(replica); at < goal {
			return fmt.Errorf("the replica is at %d of %d", at, goal)
		}
		return nil
	})
}

// Sentinel starts a primary named main, a replica and a Sentinel with a password.
func Sentinel(t testing.TB) *Redis {
	t.Helper()
	primary := Single(t, "--repl-diskless-sync-delay", "0")
	port := devserver.Port(primary.Servers[0].Addr)
	replica := Single(t, "--replicaof", "127.0.0.1", port)
	catchUp(primary, replica)

	addr, path := devserver.FreeAddr(), filepath.Join(t.TempDir(), "sentinel.conf")
	writeFile(t, path, fmt.Appendf(nil, "bind 127.0.0.1\nport %s\nrequirepass watch\nsentinel monitor main 127.0.0.1 %s 1\n", devserver.Port(addr), port))
	cmd := exec.Command(devserver.RedisProgram(), path, "--sentinel")
	devserver.DieWithParent(cmd)
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	sentinel := Connect(t, addr, redisconn.Options{Password: "watch"})
	sentinel.Await("master-link-status ok", "sentinel", "replicas", "main")

	// The Sentinel in url is down.
	options := redisconn.Options{Sentinel: &redisconn.Sentinel{Primary: "main", Password: "watch"}, Nodes: []string{addr}}
	r := Connect(t, devserver.FreeAddr(), options, primary.Servers[0], replica.Servers[0])
	r.FailOver = func(kill bool) {
		if catchUp(primary, replica); kill {
			r.Servers[0].Kill()
		} else {
			primary.Must("acl", "setuser", "default", "-replicaof", "-slaveof", "-client|kill")
		}
		sentinel.Await("OK", "sentinel", "failover", "main")
		sentinel.Await(devserver.Port(r.Servers[1].Addr), "sentinel", "get-master-addr-by-name", "main")
		r.Client = replica.Client
	}
	return r
}

// Cluster starts two primaries and a replica. The second primary holds the key "other".
func Cluster(t testing.TB) *Redis {
	t.Helper()
	var nodes []*Redis
	var servers []*devserver.Server
	for range 3 {
		bus := devserver.Port(devserver.FreeAddr())
		node := Single(t, "--cluster-enabled", "yes", "--cluster-port", bus, "--repl-diskless-sync-delay", "0", "--cluster-node-timeout", "2000",
			"--cluster-require-full-coverage", "no", "--cluster-allow-reads-when-down", "yes")
		// Nodes that start with equal epochs go on raising them, and can so outbid a forced failover.
		node.Must("cluster", "set-config-epoch", len(nodes)+1)
		for _, earlier := range nodes {
			earlier.Must("cluster", "meet", "127.0.0.1", devserver.Port(node.Servers[0].Addr), bus)
		}
		nodes, servers = append(nodes, node), append(servers, node.Servers[0])
	}
	first, replica, second := nodes[0], nodes[1], nodes[2]
	first.Must("cluster", "addslotsrange", 12001, 16383)
	second.Must("cluster", "addslotsrange", 0, 12000)
	replica.Await("OK", "cluster", "replicate", first.Must("cluster", "myid"))
	for _, node := range nodes {
		node.Await("cluster_slots_ok:16384", "cluster", "info")
		node.Await("cluster_state:ok", "cluster", "info")
	}
	r := Connect(t, servers[2].Addr, redisconn.Options{Cluster: true}, servers...)
	r.FailOver = func(kill bool) {
		if catchUp(first, replica); kill {
			servers[0].Kill()
		}
		replica.Must("cluster", "failover", "takeover")
		second.Await("[12001 16383 [127.0.0.1 "+devserver.Port(servers[1].Addr), "cluster", "slots")
		r.Client = Connect(t, servers[2].Addr, r.Options).Client
	}
	return r
}

// Secured starts a server that wants TLS, a client certificate, and the user logs with the password
// hunter2. That user may use only the keys and channels that start with logs, Downspout's own channels,
// and no dangerous command.
func Secured(t testing.TB) *Redis {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{{127, 0, 0, 1}},
		IsCA: true, BasicConstraintsValid: true, Subject: pkix.Name{CommonName: "redis"},
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		t.Fatal(err)
	}
	secret, _ := x509.MarshalPKCS8PrivateKey(key) // It knows the key's type.
	path, addr := filepath.Join(t.TempDir(), "redis.pem"), devserver.FreeAddr()
	writeFile(t, path, append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: secret})...))
	plain := Single(t, "--tls-port", devserver.Port(addr), "--tls-cert-file", path, "--tls-key-file", path, "--tls-ca-cert-file", path)
	plain.Must("acl", "setuser", "logs", "on", ">hunter2", "~logs*", "&logs*", "&downspout:*", "+@all", "-@dangerous", "-ping")
	plain.Must("config", "set", "requirepass", "root")
	return Connect(t, "rediss://logs:hunter2@"+addr, redisconn.Options{TLS: &option.TLS{CA: path, Cert: path, Key: path}}, plain.Servers...)
}

func writeFile(t testing.TB, path string, content []byte) {
	t.Helper()
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
}
