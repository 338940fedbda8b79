// Package faultproxy is a loopback TCP proxy that breaks on request.
package faultproxy

import (
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/downspout-go/downspout/internal/dev/devserver"
)

// A Proxy forwards connections to one server.
type Proxy struct {
	Addr string

	listener net.Listener
	delay    atomic.Int64
	cutAfter atomic.Int64
	cuts     atomic.Int64
	sent     atomic.Int64

	mu    sync.Mutex
	links map[*link]bool
}

type link struct {
	client, server net.Conn
	silent         atomic.Bool
	unanswered     atomic.Int64 // bytes sent to the server since its last reply
}

// Start returns a proxy in front of target.
func Start(target string) (*Proxy, error) {
	listener, err := net.Listen("tcp", devserver.FreeAddr())
	if err != nil {
		return nil, err
	}
	proxy := &Proxy{Addr: listener.Addr().String(), listener: listener, links: map[*link]bool{}}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go proxy.serve(client, target)
		}
	}()
	return proxy, nil
}

// Silence makes the open connections swallow everything from now on, without closing.
func (p *Proxy) Silence() { p.each(func(l *link) { l.silent.Store(true) }) }

// Drop closes the open connections.
func (p *Proxy) Drop() { p.each((*link).close) }

// SetDelay holds back every read by delay.
func (p *Proxy) SetDelay(delay time.Duration) { p.delay.Store(int64(delay)) }

// CutReply loses the reply to the next request of at least size bytes: the server gets the whole request
// and has time to act on it, and the client's connection closes.
func (p *Proxy) CutReply(size int) { p.cutAfter.Store(int64(size)) }

// Cuts returns how many replies have been lost.
func (p *Proxy) Cuts() int { return int(p.cuts.Load()) }

// Sent returns how many bytes have gone to the server.
func (p *Proxy) Sent() int64 { return p.sent.Load() }

// Close stops the proxy.
func (p *Proxy) Close() {
	_ = p.listener.Close()
	p.Drop()
}

func (p *Proxy) each(do func(*link)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for l := range p.links {
		do(l)
	}
}

func (p *Proxy) serve(client net.Conn, target string) {
	server, err := net.Dial("tcp", target)
	if err != nil {
		_ = client.Close()
		return
	}
	l := &link{client: client, server: server}
	p.mu.Lock()
	p.links[l] = true
	p.mu.Unlock()

	go p.forward(l, server, client, func(int) {
		size := p.cutAfter.Load()
		if sent := l.unanswered.Swap(0); size > 0 && sent >= size && p.cutAfter.CompareAndSwap(size, 0) {
			time.Sleep(200 * time.Millisecond) // The first bytes of a reply may only report progress.
			p.cuts.Add(1)
			l.close()
		}
	})
	p.forward(l, client, server, func(n int) {
		l.unanswered.Add(int64(n))
		p.sent.Add(int64(n))
	})
	l.close()

	p.mu.Lock()
	delete(p.links, l)
	p.mu.Unlock()
}

func (p *Proxy) forward(l *link, from, to net.Conn, before func(n int)) {
	buffer := make([]byte, 64<<10)
	for {
		n, err := from.Read(buffer)
		if n > 0 && !l.silent.Load() {
			time.Sleep(time.Duration(p.delay.Load()))
			before(n)
			_, _ = to.Write(buffer[:n]) // The other direction's Read sees the same fault.
		}
		if err != nil {
			if !l.silent.Load() {
				l.close()
			}
			if from == l.server {
				_ = from.Close()
			}
			return
		}
	}
}

// close never resets the server's side, which is read until the server ends it. Outside Linux the
// embedded ClickHouse dies of a reset in the middle of a query.
func (l *link) close() {
	_ = l.client.Close()
	_ = l.server.(*net.TCPConn).CloseWrite()
}
