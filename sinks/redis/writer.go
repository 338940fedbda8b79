package redis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	goredis "github.com/redis/go-redis/v9"

	"github.com/downspout-go/downspout/internal/redisclient"
	"github.com/downspout-go/downspout/topology"
)

type writer struct {
	*Sink
	client *redisclient.Client
}

func (w *writer) Close() error { return w.client.Close() }

// server returns where a batch's commands go. Any node of a cluster passes on a PUBLISH, and go-redis would spread
// a channel's messages over all of them, out of order. So they go to one.
func (w *writer) server(ctx context.Context) (goredis.Cmdable, error) {
	if !w.Cluster || w.Write != Publish || w.Sharded {
		return w.client, nil
	}
	addr, err := w.client.Primary(ctx, w.Key)
	if err != nil {
		return nil, err
	}
	// A node that was removed would accept the messages, and tell no one.
	if reaches, err := w.client.Reaches(ctx, addr, w.Key); !reaches {
		return nil, cmp.Or(err, errors.New("the node has left the cluster"))
	}
	return w.client.Server(addr), nil
}

func (w *writer) Deliver(ctx context.Context, batch topology.Batch) error {
	server, err := w.server(ctx)
	if err != nil {
		return w.client.Explain(err, "key")
	}
	rejected := map[int]error{}
	keys, latest := w.keys(batch, rejected)
	first := 0
	for _, frame := range batch.Frames {
		layout, pipeline := layoutOf(frame), server.Pipeline()
		var rows []int // of each command
		for index := range frame.Len() {
			n := first + index
			if rejected[n] != nil || latest != nil && latest[keys[n]] != n {
				continue
			}
			for _, command := range w.commands(keys[n], row{layout, index}) {
				pipeline.Do(ctx, command...)
				rows = append(rows, n)
			}
		}
		results, err := pipeline.Exec(ctx)
		if err != nil && !goredis.HasErrorPrefix(err, "WRONGTYPE") {
			return w.client.Explain(err, "key")
		}
		// Keys get their TTL only once they are known to be ours: PEXPIRE takes a key of any type.
		expiring := map[string]bool{}
		for i, result := range results {
			switch key, err := keys[rows[i]], result.Err(); {
			case len(w.By) > 0 && goredis.HasErrorPrefix(err, "WRONGTYPE"): // A key that a row chose must not hold up the others.
				rejected[rows[i]] = fmt.Errorf("the key %q holds another type of value", key)
			case err != nil:
				return w.client.Explain(err, "key")
			case !expiring[key] && w.expiry(key) != nil:
				expiring[key] = true
				pipeline.Do(ctx, w.expiry(key)...)
			}
		}
		if _, err := pipeline.Exec(ctx); err != nil {
			return w.client.Explain(err, "key")
		}
		first += frame.Len()
	}
	if len(rejected) > 0 {
		return &topology.Refusal{Rejected: rejected, Delivered: slices.Repeat([]bool{true}, batch.Len())}
	}
	return nil
}

var errOtherConfig = errors.New("the row was saved under a config with another by or score, and cannot be written under this one")

// keys returns each row's key and, if only a key's last row matters, which row that is.
func (w *writer) keys(batch topology.Batch, rejected map[int]error) (keys []string, latest map[string]int) {
	if w.Write == String || w.Write == Hash {
		latest = map[string]int{}
	}
	for _, frame := range batch.Frames {
		layout := layoutOf(frame)
		for index := range frame.Len() {
			key := row{layout, index}.key(w.Key)
			if len(layout.by) != len(w.By) || w.Write == SortedSet && layout.score == nil {
				rejected[len(keys)] = errOtherConfig
			} else if latest != nil {
				latest[key] = len(keys)
			}
			keys = append(keys, key)
		}
	}
	return keys, latest
}
