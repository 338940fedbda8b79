package kafkaclient

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/segmentio/kafka-go/protocol"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// maxReply is above the largest request, and so the largest batch, that a broker takes by default.
const maxReply = 128 << 20

var formatter = kmsg.NewRequestFormatter(kmsg.FormatterClientID(clientID))

// An exchange is one request and its reply. As a protocol.RawExchanger it is lent the Transport's socket.
type exchange struct {
	ctx      context.Context
	request  kmsg.Request
	versions *sync.Map
	patience time.Duration

	connected bool
	body      []byte
	response  kmsg.Response
}

func (e *exchange) ApiKey() protocol.ApiKey { return protocol.ApiKey(e.request.Key()) } //nolint:revive // The name is kafka-go's.

func (*exchange) Required(map[protocol.ApiKey]int16) bool { return true }

func (e *exchange) RawExchange(socket io.ReadWriter) (protocol.Message, error) {
	conn := socket.(net.Conn)
	e.connected = true
	keep := context.AfterFunc(e.ctx, func() { _ = conn.Close() })
	err := e.converse(conn)
	if !keep() {
		return nil, e.ctx.Err()
	}
	return e, err
}

func (e *exchange) converse(conn net.Conn) error {
	if _, known := e.versions.Load(e.request.Key()); !known {
		// The Transport has asked too, but keeps only the versions that it has types for.
		reply, err := e.roundTrip(conn, new(kmsg.ApiVersionsRequest))
		if err != nil {
			return err
		}
		for _, api := range reply.(*kmsg.ApiVersionsResponse).ApiKeys {
			e.versions.Store(api.ApiKey, api.MaxVersion)
		}
	}
	newest, known := e.versions.Load(e.request.Key())
	if !known {
		return fmt.Errorf("it takes no %s requests", kmsg.NameForKey(e.request.Key()))
	}
	e.request.SetVersion(min(e.request.GetVersion(), newest.(int16)))
	var err error
	e.response, err = e.roundTrip(conn, e.request)
	return err
}

// roundTrip needs no correlation id: a connection has one request at a time, and is closed on any error.
func (e *exchange) roundTrip(conn net.Conn, request kmsg.Request) (kmsg.Response, error) {
	if err := conn.SetDeadline(time.Now().Add(e.patience + wait(request))); err != nil {
		return nil, err
	}
	if _, err := conn.Write(formatter.AppendRequest(nil, request, 0)); err != nil {
		return nil, err
	}
	var header [8]byte
	if _, err := io.ReadFull(conn, header[:]); err != nil {
		return nil, err
	}
	size := int(binary.BigEndian.Uint32(header[:])) - 4
	if size < 1 || size > maxReply {
		return nil, fmt.Errorf("its reply claims %d bytes", size)
	}
	e.body = slices.Grow(e.body[:0], size)[:size]
	if _, err := io.ReadFull(steady{conn, e.patience}, e.body); err != nil {
		return nil, err
	}
	response, body := request.ResponseKind(), e.body
	if response.IsFlexible() {
		body = body[1:] // The header's count of tags; Kafka defines none.
	}
	return response, response.ReadFrom(body)
}

// wait returns how long the broker may rightly hold back its reply.
func wait(request kmsg.Request) time.Duration {
	var millis int32
	switch request := request.(type) {
	case *kmsg.FetchRequest:
		millis = request.MaxWaitMillis
	case *kmsg.JoinGroupRequest:
		millis = request.RebalanceTimeoutMillis
	case *kmsg.ProduceRequest:
		millis = request.TimeoutMillis
	}
	return time.Duration(millis) * time.Millisecond
}

// steady reads for as long as bytes keep coming, so that a slow link is not taken for a silent one.
type steady struct {
	conn     net.Conn
	patience time.Duration
}

func (s steady) Read(p []byte) (int, error) {
	if err := s.conn.SetReadDeadline(time.Now().Add(s.patience)); err != nil {
		return 0, err
	}
	return s.conn.Read(p)
}
