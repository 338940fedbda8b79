package lookup

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"github.com/redis/go-redis/v9"
	"github.com/tidwall/gjson"

	"github.com/downspout-go/downspout/bolts/relay"
	"github.com/downspout-go/downspout/internal/redisclient"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/option/redisconn"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// Redis is a server that holds the fields of each key under a name of its own.
type Redis struct {
	URL option.Secret `option:"url" default:"redis://localhost:6379" doc:"The server, as redis://[user:password@]host[:port][/database]; rediss:// is TLS."`
	redisconn.Options
	Key   string `option:"key" doc:"The start of each key's name, such as \"user:\". The values of by follow, joined by colons."`
	Read  string `option:"read" default:"hash" choices:"hash,json,string" doc:"Whether a key holds a hash of the fields, a JSON object of them, or the one field's text."`
	Cache int    `option:"cache,none" default:"100000" doc:"How many answers each task keeps, those for missing keys included."`
}

// largestCached is in bytes, of a key and its values. It makes the cache's memory bounded.
const largestCached = 4 << 10

// An answer is what Redis had for a key.
type answer struct {
	values []any // a string or nil for each field
	found  bool
	err    error // a fault of this key alone
	asked  time.Time
}

type redisExecutor struct {
	*relay.Relay
	*redisclient.Client
	bolt              *Bolt
	cache             *simplelru.LRU[string, *answer]
	unmatched, misses *atomic.Int64
	converter         tuple.Converter

	key     []byte
	answers []*answer          // for each row of the frame
	pending map[string]*answer // those to ask for
}

func (b *Bolt) connectRedis(ctx context.Context) (*redisclient.Client, error) {
	client, err := redisclient.New(b.Redis.URL, b.Redis.Options)
	if err != nil {
		return nil, option.Under("redis", err)
	}
	if err := b.fetch(ctx, client, map[string]*answer{b.Redis.Key + "0": {}}); err != nil {
		_ = client.Close() // It has failed already.
		if redisclient.Refused(err) {
			return nil, err
		}
		return nil, topology.Temporary(err)
	}
	return client, nil
}

func (b *Bolt) openRedis(ctx context.Context, task *topology.Task) (topology.Executor, error) {
	cache, err := simplelru.NewLRU[string, *answer](max(b.Redis.Cache, 1), nil)
	if err != nil {
		return nil, err
	}
	client, err := b.connectRedis(ctx)
	if err != nil {
		return nil, err
	}
	return &redisExecutor{
		Relay: b.layout.Open(task), Client: client, bolt: b, cache: cache, pending: map[string]*answer{},
		unmatched: task.Meter("unmatched_total"), misses: task.Meter("cache_misses_total"),
	}, nil
}

// fetch fills in the answers, in one round trip.
func (b *Bolt) fetch(ctx context.Context, client *redisclient.Client, answers map[string]*answer) error {
	names, pipe, commands := b.sourceNames(), client.Pipeline(), make(map[*answer]*redis.Cmd, len(answers))
	for key, a := range answers {
		args := []any{"GET", key}
		if b.Redis.Read == "hash" {
			args[0] = "HMGET"
			for _, name := range names {
				args = append(args, name)
			}
		}
		commands[a] = pipe.Do(ctx, args...)
	}
	_, _ = pipe.Exec(ctx) // Each command has its own error.
	for a, command := range commands {
		reply, err := command.Result()
		text, isText := reply.(string)
		switch a.values = make([]any, len(names)); {
		case errors.Is(err, redis.Nil):
		case redis.HasErrorPrefix(err, "WRONGTYPE"):
			a.err = fmt.Errorf("the key %q does not hold what redis.read says, a %s", command.Args()[1], b.Redis.Read)
		case err != nil:
			return option.Under("redis", client.Explain(err, "key"))
		case !isText:
			values, _ := reply.([]any)
			copy(a.values, values)
		case b.Redis.Read == "string":
			a.values[0] = text
		case !gjson.Valid(text):
			a.err = fmt.Errorf("the key %q does not hold JSON", command.Args()[1])
		default:
			for i, name := range names {
				a.values[i] = member(text, name)
			}
		}
	}
	return nil
}

func member(object, name string) any {
	switch found := gjson.Get(object, gjson.Escape(name)); found.Type {
	case gjson.Null:
		return nil
	case gjson.String:
		return strings.Clone(found.Str)
	default:
		return strings.Clone(found.Raw)
	}
}

func (e *redisExecutor) Execute(ctx context.Context, in *tuple.Frame, out topology.Output) error {
	e.Begin(in, out)
	e.gather(in)
	if err := e.ask(ctx); err != nil {
		return topology.Temporary(err)
	}
	var unmatched int64
	for row, a := range e.answers {
		if a.err != nil {
			e.Reject(row, a.err)
		} else if !a.found {
			unmatched++
		}
	}
	for i, column := range e.bolt.made {
		if e.Used(column) {
			e.fill(e.Columns[column], i)
		}
	}
	e.unmatched.Add(unmatched)
	e.SendAll()
	return nil
}

// gather finds each row's answer in the cache, or makes it pending.
func (e *redisExecutor) gather(in *tuple.Frame) {
	b, now := e.bolt, time.Now()
	none := &answer{values: make([]any, len(b.Fields))}
	clear(e.pending)
	e.answers = e.answers[:0]
	for row := range in.Len() {
		if hasNull(in, row, b.by) {
			e.answers = append(e.answers, none)
			continue
		}
		e.key = append(e.key[:0], b.Redis.Key...)
		for _, column := range b.by {
			e.key = append(in.Column(column).AppendText(e.key, row), ':')
		}
		key := unsafe.String(unsafe.SliceData(e.key), len(e.key)-1)
		a, cached := e.cache.Get(key)
		if !cached || b.Refresh != option.None && now.Sub(a.asked) >= b.Refresh {
			if a = e.pending[key]; a == nil {
				a = &answer{asked: now}
				e.pending[strings.Clone(key)] = a
			}
		}
		e.answers = append(e.answers, a)
	}
}

// ask fetches the pending answers, and caches them.
func (e *redisExecutor) ask(ctx context.Context) error {
	if len(e.pending) == 0 {
		return nil
	}
	if err := e.bolt.fetch(ctx, e.Client, e.pending); err != nil {
		return err
	}
	e.misses.Add(int64(len(e.pending)))
	for key, a := range e.pending {
		size := len(key)
		for _, value := range a.values {
			text, isText := value.(string)
			size, a.found = size+len(text), a.found || isText
		}
		if size <= largestCached && e.bolt.Redis.Cache != option.None {
			e.cache.Add(key, a)
		}
	}
	return nil
}

func (e *redisExecutor) fill(dst *tuple.Column, field int) {
	for row, a := range e.answers {
		if err := e.converter.Append(dst, a.values[field]); err != nil {
			dst.AppendNull()
			e.Reject(row, fmt.Errorf("field %q: %w", dst.Field().Name, err))
		}
	}
}
