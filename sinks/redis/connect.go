package redis

import (
	"context"
	"fmt"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/downspout-go/downspout/internal/redisclient"
	"github.com/downspout-go/downspout/internal/resp"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// connect returns a client whose user may write what the sink does.
func (s *Sink) connect(ctx context.Context) (*redisclient.Client, error) {
	client, err := redisclient.New(s.URL, s.Options)
	if err != nil {
		return nil, err
	}
	if err = client.Explain(s.rehearse(ctx, client), "key"); err == nil {
		return client, nil
	}
	_ = client.Close() // It has not been used.
	if !redisclient.Refused(err) {
		err = topology.Temporary(err)
	}
	return nil, err
}

// rehearse queues one row's commands in a transaction, where Redis checks them, and hangs up.
func (s *Sink) rehearse(ctx context.Context, client *redisclient.Client) error {
	key := s.Key
	if len(s.By) > 0 {
		key += "0"
	}
	socket, _, err := client.Dial(ctx, key)
	if err != nil {
		return err
	}
	defer socket.Close()
	_ = socket.SetDeadline(time.Now().Add(client.Timeout())) // A closed socket fails the write too.
	replies := resp.NewReader(socket, resp.HeadSize)
	call := func(args ...any) error {
		command := resp.AppendHeader(nil, resp.Array, len(args))
		for _, arg := range args {
			command = resp.AppendArg(command, fmt.Sprint(arg))
		}
		if _, err := socket.Write(command); err != nil {
			return err
		}
		replies.Skip(1)
		return replies.Err()
	}
	if err = call("MULTI"); goredis.IsPermissionError(err) {
		return nil // The first batch will tell.
	}
	sample := tuple.NewColumn(tuple.Field{Name: "field", Type: tuple.Float})
	sample.AppendFloat(0)
	for _, command := range append(s.commands(key, row{&layout{fields: []*tuple.Column{sample}, score: sample}, 0}), s.expiry(key)) {
		if err == nil && command != nil {
			err = call(command...)
		}
	}
	return err
}
