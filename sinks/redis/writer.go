package redis

import (
	"context"
	"errors"
	"fmt"

	goredis "github.com/redis/go-redis/v9"

	"github.com/downspout-go/downspout/option/redisconn"
	"github.com/downspout-go/downspout/topology"
)

type writer struct {
	*Sink
	client *redisconn.Client
	dryRun bool
	// written is the token of a batch that was refused for some rows after all the others had been written.
	written string
}

func (w *writer) Close() error { return w.client.Close() }

func (w *writer) Deliver(ctx context.Context, batch topology.Batch) error {
	if w.dryRun || batch.Token == w.written {
		return nil
	}
	rejected := map[int]error{}
	keys, latest := w.keys(batch, rejected)
	first := 0
	for _, frame := range batch.Frames {
		layout, pipeline := layoutOf(frame), w.client.Pipeline()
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
		for i, result := range results {
			// A key that a row's values chose must not hold up the other rows.
			if err := result.Err(); len(w.By) > 0 && goredis.HasErrorPrefix(err, "WRONGTYPE") {
				rejected[rows[i]] = fmt.Errorf("the key %q holds another type of value", keys[rows[i]])
			} else if err != nil {
				return w.client.Explain(err, "key")
			}
		}
		first += frame.Len()
	}
	if len(rejected) > 0 {
		w.written = batch.Token
		return &topology.Refusal{Rejected: rejected}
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
