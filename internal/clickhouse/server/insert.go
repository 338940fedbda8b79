package server

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/ClickHouse/ch-go"
	"github.com/ClickHouse/ch-go/proto"
	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/downspout-go/downspout/internal/clickhouse/native"
	"github.com/downspout-go/downspout/internal/clickhouse/sqltext"
)

// An Insert is one INSERT of one block.
type Insert struct {
	// SQL ends where its FORMAT clause would start.
	SQL string
	// ID, if set, makes the host refuse this insert while another with the same ID runs.
	ID    string
	Block native.Block
	// Settings are the user's. Pinned ones override them, and are left out if the host is too old to have them.
	Settings, Pinned clickhouse.Settings
	// Patience replaces the client's, if it is longer.
	Patience time.Duration
}

// Insert returns nil once the host has the rows.
func (c *Client) Insert(ctx context.Context, insert Insert) error {
	// Connecting is never worth more than the usual patience.
	if err := c.call(ctx, c.Patience, func(ctx context.Context, s *session) error { return s.prepare(ctx, insert.Pinned) }); err != nil {
		return err
	}
	return c.call(ctx, max(c.Patience, insert.Patience), func(ctx context.Context, s *session) error {
		if err := s.prepare(ctx, insert.Pinned); err != nil { // The session is new if the last was interrupted as it ended.
			return err
		}
		settings := clickhouse.Settings{}
		maps.Copy(settings, s.options.Settings)
		maps.Copy(settings, insert.Settings)
		for name, value := range insert.Pinned {
			if s.known[name] {
				settings[name] = value
			}
		}
		insert.SQL, insert.Settings = insert.SQL+" FORMAT Native", settings
		if s.options.Protocol == clickhouse.HTTP {
			return s.insertHTTP(ctx, insert, &c.writer)
		}
		return s.insertTCP(ctx, insert, &c.writer)
	})
}

func (s *session) prepare(ctx context.Context, pinned clickhouse.Settings) (err error) {
	if s.known == nil {
		var rows []struct {
			Name string `ch:"name"`
		}
		names := sqltext.List(slices.Sorted(maps.Keys(pinned)), sqltext.String)
		if err := s.queries.Select(ctx, &rows, "SELECT name FROM system.settings WHERE name IN ("+names+")"); err != nil {
			return err
		}
		s.known = map[string]bool{}
		for _, row := range rows {
			s.known[row.Name] = true
		}
	}
	if s.options.Protocol == clickhouse.HTTP || s.inserts != nil {
		return nil
	}
	if s.socket, err = s.dial(ctx, s.options.Addr[0]); err != nil {
		return err
	}
	auth := s.options.Auth
	options := ch.Options{Database: auth.Database, User: auth.Username, Password: auth.Password, ClientName: "downspout", ReadTimeout: ch.NoTimeout}
	if s.compressor != nil {
		options.Compression = ch.CompressionLZ4 // The method is named in each frame.
	}
	if s.inserts, err = ch.Connect(ctx, s.socket, options); err != nil {
		_ = s.socket.Close()
	}
	return err
}

// sendTo returns a function that writes chunks to w, compressing each.
func (s *session) sendTo(w io.Writer) func([]byte) error {
	return func(chunk []byte) error {
		if s.compressor != nil {
			if err := s.compressor.Compress(chunk); err != nil {
				return err
			}
			chunk = s.compressor.Data
		}
		_, err := w.Write(chunk)
		return err
	}
}

// insertTCP writes the data packet itself, at the point where ch-go asks for input. Handing the block over
// would make ch-go hold a copy of it all, and two when compressing.
func (s *session) insertTCP(ctx context.Context, insert Insert, writer *native.Writer) error {
	socket := s.socket
	query := ch.Query{Body: insert.SQL, QueryID: insert.ID, Input: proto.Input{{Data: new(proto.ColUInt8)}}}
	for name, value := range insert.Settings {
		query.Settings = append(query.Settings, ch.Setting{Key: name, Value: fmt.Sprint(value), Important: true})
	}
	query.OnInput = func(ctx context.Context) error {
		if ctx.Err() != nil || insert.Block.Rows == 0 {
			return cmp.Or(ctx.Err(), io.EOF) // The end of input alone would be an insert that succeeds without its rows.
		}
		// A server that has refused the insert may have stopped reading.
		defer context.AfterFunc(ctx, func() { _ = socket.Close() })()
		_, err := socket.Write([]byte{byte(proto.ClientCodeData), 0}) // The table has no name.
		if err == nil {
			err = writer.Block(insert.Block, true, s.sendTo(socket))
		}
		if err != nil {
			<-ctx.Done() // The reading side fails too, and may know why.
			return err
		}
		return io.EOF
	}
	err := s.inserts.Do(ctx, query)
	if err != nil {
		_ = socket.Close() // Part of a block may be on its way.
		s.inserts = nil
	}
	return err
}

func (s *session) insertHTTP(ctx context.Context, insert Insert, writer *native.Writer) error {
	if s.compressor != nil {
		insert.Settings["decompress"] = 1
	}
	body, pipe := io.Pipe()
	written := make(chan struct{})
	go func() {
		defer close(written)
		pipe.CloseWithError(writer.Block(insert.Block, false, s.sendTo(pipe)))
	}()
	ctx = clickhouse.Context(context.WithValue(ctx, statementKey{}, insert.SQL), clickhouse.WithQueryID(insert.ID), clickhouse.WithSettings(insert.Settings))
	err := s.queries.InsertFormat(ctx, "Native", "INSERT INTO placeholder", body)
	_ = body.Close()
	<-written
	return err
}
