package rig

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"net"
	"strings"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"
)

// Key names the channel, stream or list that messages go to.
const Key = "access-logs"

// A Redis is a channel, stream or list on a server that someone else runs.
type Redis struct {
	addr    string
	options Options
	command []string // all but the message
}

// Channel returns a Pub/Sub channel, which keeps nothing: see Subscribed.
func Channel(addr string) *Redis {
	return &Redis{addr, Options{"type": "redis_pubsub", "channels": []string{Key}}, []string{"PUBLISH", Key}}
}

// Stream returns a stream.
func Stream(addr string) *Redis {
	return &Redis{addr, Options{"type": "redis_stream", "streams": []string{Key}}, []string{"XADD", Key, "*", "message"}}
}

// List returns a list.
func List(addr string) *Redis {
	return &Redis{addr, Options{"type": "redis_list", "lists": []string{Key}}, []string{"RPUSH", Key}}
}

// Spout implements Source.
func (r *Redis) Spout() Options {
	options := Options{"url": "redis://" + r.addr}
	for key, value := range r.options {
		options[key] = value
	}
	return options
}

// Subscribed returns an error unless the channel has a subscriber.
func (r *Redis) Subscribed(ctx context.Context) error {
	client := redis.NewClient(&redis.Options{Addr: r.addr})
	defer client.Close()
	counts, err := client.PubSubNumSub(ctx, Key).Result()
	if err == nil && counts[Key] == 0 {
		return errors.New("nobody has subscribed to " + Key)
	}
	return err
}

// Publish implements Source.
func (r *Redis) Publish(ctx context.Context, messages iter.Seq[[]byte]) error {
	return r.Pipeline(ctx, func(conn io.Writer) error { return r.Encode(conn, messages) })
}

// Encode writes the commands that publish messages.
func (r *Redis) Encode(w io.Writer, messages iter.Seq[[]byte]) error {
	prefix := fmt.Sprintf("*%d\r\n", len(r.command)+1)
	for _, word := range r.command {
		prefix += fmt.Sprintf("$%d\r\n%s\r\n", len(word), word)
	}
	commands := bufio.NewWriterSize(w, 64<<10)
	for message := range messages {
		if _, err := fmt.Fprintf(commands, "%s$%d\r\n%s\r\n", prefix, len(message), message); err != nil {
			return err
		}
	}
	return commands.Flush()
}

// Pipeline lets send write commands as fast as it can, with no wait for replies. It returns once
// Redis has answered them all.
func (r *Redis) Pipeline(ctx context.Context, send func(conn io.Writer) error) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", r.addr)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	group.Go(func() error {
		if err := send(conn); err != nil {
			return err
		}
		_, err := io.WriteString(conn, "*1\r\n$4\r\nPING\r\n")
		return err
	})
	group.Go(func() error {
		for replies := bufio.NewReaderSize(conn, 64<<10); ; {
			switch reply, err := replies.ReadSlice('\n'); {
			case err != nil:
				return err
			case reply[0] == '-':
				return errors.New("redis: " + strings.TrimSpace(string(reply[1:])))
			case string(reply) == "+PONG\r\n":
				return nil
			}
		}
	})
	return group.Wait()
}

// Close implements Source.
func (r *Redis) Close() {}
