package devserver

import (
	"bufio"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
)

// A KafkaCluster is a controller and three brokers. The brokers reach the controller through a relay, so that
// one can be cut off from it.
type KafkaCluster struct {
	// Brokers has the brokers in the order of their node ids, from 0.
	Brokers [3]*Server

	controller *Server
	relay      net.Listener

	mu     sync.Mutex
	cutOff map[int]bool
	links  map[net.Conn]int // the node that opened each
}

const controllerProperties = `process.roles=controller
node.id=9
listeners=CONTROLLER://{broker}
advertised.listeners=CONTROLLER://%s`

// A broker that is busy on a small machine is not fenced, and a killed one soon is.
const clusterProperties = `controller.listener.names=CONTROLLER
controller.quorum.voters=9@%s
broker.session.timeout.ms=6000
auto.leader.rebalance.enable=false`

// StartKafkaCluster starts a cluster. Further properties go to every node.
func StartKafkaCluster(ctx context.Context, properties ...string) (_ *KafkaCluster, err error) {
	c := &KafkaCluster{cutOff: map[int]bool{}, links: map[net.Conn]int{}}
	if c.relay, err = net.Listen("tcp", FreeAddr()); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			c.Close()
		}
	}()
	shared := fmt.Sprintf(clusterProperties, c.relay.Addr()) + "\n" + strings.Join(properties, "\n")
	c.controller, err = newKafka(ctx, kafkaVersion, []string{shared, fmt.Sprintf(controllerProperties, c.relay.Addr())})
	if err != nil {
		return nil, err
	}
	c.controller.ready = func(context.Context) error { return nil } // The brokers wait for it.
	if err := c.controller.Start(ctx); err != nil {
		return nil, err
	}
	go c.accept()
	var starting errgroup.Group
	for node := range c.Brokers {
		starting.Go(func() (err error) {
			own := fmt.Sprintf("process.roles=broker\nnode.id=%d", node)
			if c.Brokers[node], err = newKafka(ctx, kafkaVersion, []string{shared, own}); err != nil {
				return err
			}
			return c.Brokers[node].Start(ctx)
		})
	}
	return c, starting.Wait()
}

// CutOff ends a broker's connections to the controller, and refuses new ones until Reconnect. The broker goes on
// answering clients from what it last knew.
func (c *KafkaCluster) CutOff(node int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.cutOff[node] = true
	for conn, opener := range c.links {
		if opener == node {
			_ = conn.Close()
		}
	}
}

// Reconnect undoes CutOff.
func (c *KafkaCluster) Reconnect(node int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.cutOff, node)
}

// Close kills the nodes and removes their data.
func (c *KafkaCluster) Close() {
	_ = c.relay.Close()
	for _, server := range append(c.Brokers[:], c.controller) {
		if server != nil {
			server.Close()
		}
	}
}

func (c *KafkaCluster) accept() {
	for {
		conn, err := c.relay.Accept()
		if err != nil {
			return
		}
		go c.forward(conn)
	}
}

func (c *KafkaCluster) forward(conn net.Conn) {
	defer conn.Close()
	requests := bufio.NewReader(conn)
	node := opener(requests)
	c.mu.Lock()
	refused := c.cutOff[node]
	c.links[conn] = node
	c.mu.Unlock()
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.links, conn)
	}()
	if refused {
		return
	}
	controller, err := net.Dial("tcp", c.controller.Addr)
	if err != nil {
		return
	}
	go func() {
		defer controller.Close()
		_, _ = io.Copy(controller, requests)
	}()
	_, _ = io.Copy(conn, controller)
}

// opener returns the node that opened a connection, or -1. The client id in its first request ends in the node's id.
func opener(requests *bufio.Reader) int {
	const idLengthAt, idAt = 12, 14
	header, err := requests.Peek(idAt)
	if err == nil {
		header, err = requests.Peek(idAt + int(binary.BigEndian.Uint16(header[idLengthAt:])))
	}
	if err != nil {
		return -1
	}
	node, err := strconv.Atoi(string(header[len(header)-1:]))
	if err != nil {
		return -1
	}
	return node
}
