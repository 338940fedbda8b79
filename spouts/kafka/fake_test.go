package kafka

import (
	"bytes"
	"net"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A fake is a cluster of three brokers in the process, for faults that need several brokers or an old one.
type fake struct {
	*kfake.Cluster
	// wires has the network of each broker.
	wires []*wire
}

func fakeCluster(t *testing.T, partitions int, options ...kfake.Opt) (*fake, *fixture) {
	t.Parallel()
	cluster := new(fake)
	listen := kfake.ListenFn(func(network, address string) (net.Listener, error) {
		listener, err := net.Listen(network, address)
		cluster.wires = append(cluster.wires, &wire{Listener: listener})
		return cluster.wires[len(cluster.wires)-1], err
	})
	var err error
	if cluster.Cluster, err = kfake.NewCluster(append(options, kfake.NumBrokers(3), listen)...); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(cluster.Close)
	return cluster, fixtureAt(t, cluster.ListenAddrs()[0], partitions)
}

// intercept has reply answer the requests of one kind for good, except those for which it returns nil.
func intercept[Request kmsg.Request](cluster *fake, reply func(request Request) kmsg.Response) {
	var kind Request
	cluster.ControlKey(kind.Key(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		response := reply(request.(Request))
		if response != nil {
			response.SetVersion(request.GetVersion())
		}
		return response, nil, response != nil
	})
}

// A wire counts what passes to and from a broker, and can swallow or damage its replies.
type wire struct {
	net.Listener
	bytes          atomic.Int64
	silent, faulty atomic.Bool
}

// fragile is the text that a faulty wire damages.
const fragile = "fragile"

type wireConn struct {
	net.Conn
	wire *wire
}

func (w *wire) Accept() (net.Conn, error) {
	conn, err := w.Listener.Accept()
	return wireConn{conn, w}, err
}

func (c wireConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.wire.bytes.Add(int64(n))
	return n, err
}

func (c wireConn) Write(p []byte) (int, error) {
	c.wire.bytes.Add(int64(len(p)))
	if c.wire.silent.Load() {
		return len(p), nil
	}
	if c.wire.faulty.Load() {
		p = bytes.ReplaceAll(p, []byte(fragile), bytes.ToUpper([]byte(fragile)))
	}
	return c.Conn.Write(p)
}
