package clickhouse

import (
	"context"
	"errors"
	"time"

	"github.com/downspout-go/downspout/batching"
	"github.com/downspout-go/downspout/internal/clickhouse/server"
	"github.com/downspout-go/downspout/topology"
)

// client reaches the url's server or, with shards, all the replicas of the url's shard.
func (s *Sink) client() (*server.Client, error) {
	home, err := s.home()
	switch {
	case err != nil:
		return nil, err
	case len(s.Shards) == 0:
		return s.clientOf(nil)
	}
	return s.clientOf(s.Shards[home].Hosts)
}

func (s *Sink) clientOf(hosts []string) (*server.Client, error) {
	client, err := server.New(server.Options{Hosts: hosts, URL: s.URL, Password: s.Password, TLS: s.TLS, Compression: s.Compression})
	client.Patience = max(s.Timeout, time.Millisecond)
	return client, err
}

// target connects to the server or to every shard, and returns a courier for each.
func (s *Sink) target(ctx context.Context, task *topology.Task, mayChange bool) (batching.Target, []*courier, error) {
	home, err := s.home()
	if err != nil {
		return batching.Target{}, nil, err
	}
	switch tenants, err := s.naming(); {
	case err != nil:
		return batching.Target{}, nil, err
	case tenants != nil:
		return s.connectTenants(ctx, task, tenants)
	}
	if len(s.Shards) == 0 {
		c, columns, err := s.connect(ctx, task, nil, mayChange)
		if err != nil {
			return batching.Target{}, nil, err
		}
		return batching.Target{Columns: columns, Writer: c, Window: c.window}, []*courier{c}, nil
	}
	r, columns, err := s.connectShards(ctx, task, home, mayChange)
	if err != nil {
		return batching.Target{}, nil, err
	}
	var couriers []*courier
	for _, l := range r.lanes {
		couriers = append(couriers, l.courier)
	}
	return batching.Target{Columns: columns, Writer: r, Window: r.home.window}, couriers, nil
}

// connect returns a courier for a table that is known to take the input, and what fills its columns.
func (s *Sink) connect(ctx context.Context, task *topology.Task, hosts []string, mayChange bool) (*courier, []batching.Column, error) {
	client, err := s.clientOf(hosts)
	if err != nil {
		return nil, nil, err
	}
	c := newCourier(new(*s), task, client)
	var columns []batching.Column
	if s.recalled != nil {
		columns, err = c.recall(s.recalled)
	} else {
		columns, err = c.start(ctx, mayChange)
	}
	if err != nil {
		client.Close()
		return nil, nil, server.Explain(err)
	}
	return c, columns, nil
}

// find describes the table as the first host that answers has it, and leaves the client there. It returns
// nil if the table is to be created.
func (s *Sink) find(ctx context.Context, client *server.Client) (t *table, err error) {
	err = client.AnyHost(func() (err error) {
		if _, err := readHost(ctx, client, nil); err != nil {
			return err
		}
		t, err = s.describe(ctx, client)
		return err
	})
	switch missing, isMissing := errors.AsType[*missingTable](err); {
	case !isMissing:
		return t, err
	case s.design() == nil:
		return nil, server.Faultf("table", "%w; %s", err, missing.advice(ctx, client))
	}
	return nil, nil
}
