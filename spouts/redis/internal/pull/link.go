package pull

import (
	"context"
	"net"
	"strconv"
	"time"

	"github.com/downspout-go/downspout/internal/redisclient"
	"github.com/downspout-go/downspout/internal/resp"
	"github.com/downspout-go/downspout/topology"
)

// A link is a connection whose replies are read in place: go-redis would allocate for each entry.
type link struct {
	*resp.Reader
	addr    string
	socket  net.Conn
	timeout time.Duration
	queued  []byte
}

// dial returns a link to the primary of key.
func dial(ctx context.Context, client *redisclient.Client, key string) (*link, error) {
	socket, addr, err := client.Dial(ctx, key)
	if err != nil {
		return nil, err
	}
	l := &link{addr: addr, socket: socket, timeout: client.Timeout()}
	l.Reader = resp.NewReader(l, topology.MaxMessageSize)
	return l, nil
}

// breakWith makes the link break when ctx ends, until the function that it returns is called.
func (l *link) breakWith(ctx context.Context) (detach func() bool) {
	return context.AfterFunc(ctx, l.close)
}

// queue adds a command, which is sent when a reply is next waited for.
func (l *link) queue(args ...string) { l.queued = resp.AppendCommand(l.queued, args...) }

// Read is for the link's own Reader.
func (l *link) Read(buffer []byte) (int, error) {
	_ = l.socket.SetDeadline(time.Now().Add(l.timeout)) // A closed socket fails what follows too.
	if len(l.queued) > 0 {
		if _, err := l.socket.Write(l.queued); err != nil {
			return 0, err
		}
		l.queued = l.queued[:0]
	}
	return l.socket.Read(buffer)
}

// patience is how long a command may wait for a message without making the link seem silent.
func (l *link) patience() time.Duration { return max(min(time.Second, l.timeout/4), time.Millisecond) }

func (l *link) close() { _ = l.socket.Close() }

// properties are the names and plain values of a reply to XINFO.
type properties map[string]string

func (l *link) properties() properties {
	p := properties{}
	for n := l.Array(); n > 0 && l.Err() == nil; n -= 2 {
		text, _ := l.Bytes()
		switch name := string(text); l.Peek() {
		case resp.Integer:
			p[name] = strconv.FormatInt(l.Int(), 10)
		case resp.Bulk:
			text, _ = l.Bytes()
			p[name] = string(text)
		default:
			l.Skip(1)
		}
	}
	return p
}

func (p properties) number(name string) (n int64, known bool) {
	n, err := strconv.ParseInt(p[name], 10, 64)
	return n, err == nil
}
