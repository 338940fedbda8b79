package server

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"time"

	"github.com/ClickHouse/ch-go"
	"github.com/ClickHouse/ch-go/proto"
	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/downspout-go/downspout/internal/clickhouse/native"
)

// An Insert is one INSERT of one block.
type Insert struct {
	// SQL ends where its FORMAT clause would start. Without a Block, it is the whole statement, for HTTP only.
	SQL string
	// ID, if set, makes the host refuse this insert while another with the same ID runs.
	ID    string
	Block native.Block
	// Settings travel beside the statement, where a proxy may drop them.
	Settings clickhouse.Settings
	// Patience replaces the client's, if it is longer.
	Patience time.Duration
	// Vet, if set, makes sure of the server before the rows are sent to it.
	Vet *Vet
}

// A Vet asks a server who it is. Over TCP, that is done once on the connection that inserts use. Over HTTP,
// where a connection proves nothing, it is done before an insert unless it was within the last second.
type Vet struct {
	// SQL gives one row, with one String column named text.
	SQL    string
	Accept func(text string) error
}

// Insert returns nil once the host has the rows.
func (c *Client) Insert(ctx context.Context, insert Insert) error {
	// Connecting is never worth more than the usual patience.
	err := c.call(ctx, c.Patience, func(ctx context.Context, s *session) error { return s.prepare(ctx, insert.Vet) })
	if err != nil {
		return unsent{err}
	}
	var sent bool
	err = c.call(ctx, max(c.Patience, insert.Patience), func(ctx context.Context, s *session) error {
		if err := s.prepare(ctx, insert.Vet); err != nil { // The session is new if the last was interrupted as it ended.
			return err
		}
		write := func(w io.Writer) error {
			if insert.Block.Columns == nil {
				return nil
			}
			err := c.writer.Block(insert.Block, !c.OverHTTP(), s.sendTo(w))
			sent = sent || err == nil
			return err
		}
		if c.OverHTTP() {
			return s.insertHTTP(ctx, insert, write)
		}
		return s.insertTCP(ctx, insert, write)
	})
	if err != nil && !sent {
		err = unsent{err}
	}
	return withRows(err, insert.Block.Rows)
}

func (s *session) prepare(ctx context.Context, vet *Vet) error {
	if err := s.connectInserts(ctx); err != nil || vet == nil {
		return err
	}
	var text string
	switch overHTTP := s.options.Protocol == clickhouse.HTTP; {
	case overHTTP && time.Since(s.vetted) > time.Second:
		if err := s.queries.QueryRow(ctx, vet.SQL).Scan(&text); err != nil {
			return err
		}
	case !overHTTP && s.vetted.IsZero():
		var texts proto.ColStr
		query := ch.Query{Body: vet.SQL, Result: proto.Results{{Name: "text", Data: &texts}}, Settings: s.listed(nil)}
		query.OnResult = func(context.Context, proto.Block) error {
			if texts.Rows() > 0 {
				text = texts.First()
			}
			return nil
		}
		if err := s.do(ctx, query); err != nil {
			return err
		}
	default:
		return nil
	}
	if err := vet.Accept(text); err != nil {
		return err
	}
	s.vetted = time.Now()
	return nil
}

// listed returns the session's settings and further ones, as ch-go takes them.
func (s *session) listed(settings clickhouse.Settings) (list []ch.Setting) {
	for name, value := range merged(s.options.Settings, settings) {
		list = append(list, ch.Setting{Key: name, Value: fmt.Sprint(value), Important: true})
	}
	return list
}

// do runs a statement on the connection for inserts, and drops that after a fault.
func (s *session) do(ctx context.Context, query ch.Query) error {
	err := s.inserts.Do(ctx, query)
	if err != nil {
		_ = s.socket.Close() // Part of a block may be on its way.
		s.inserts, s.vetted = nil, time.Time{}
	}
	return err
}

func (s *session) connectInserts(ctx context.Context) (err error) {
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
func (s *session) insertTCP(ctx context.Context, insert Insert, write func(io.Writer) error) error {
	socket := s.socket
	query := ch.Query{
		Body: insert.SQL + " FORMAT Native", QueryID: insert.ID, Settings: s.listed(insert.Settings),
		Input: proto.Input{{Data: new(proto.ColUInt8)}},
	}
	query.OnInput = func(ctx context.Context) error {
		if ctx.Err() != nil || insert.Block.Rows == 0 {
			return cmp.Or(ctx.Err(), io.EOF) // The end of input alone would be an insert that succeeds without its rows.
		}
		// A server that has refused the insert may have stopped reading.
		defer context.AfterFunc(ctx, func() { _ = socket.Close() })()
		_, err := socket.Write([]byte{byte(proto.ClientCodeData), 0}) // The table has no name.
		if err == nil {
			err = write(socket)
		}
		if err != nil {
			<-ctx.Done() // The reading side fails too, and may know why.
			return err
		}
		return io.EOF
	}
	return s.do(ctx, query)
}

func (s *session) insertHTTP(ctx context.Context, insert Insert, write func(io.Writer) error) error {
	sql, settings := insert.SQL, merged(insert.Settings)
	if insert.Block.Columns != nil {
		sql += " FORMAT Native"
		if s.compressor != nil {
			settings["decompress"] = 1
		}
	}
	body, pipe := io.Pipe()
	written := make(chan struct{})
	go func() {
		defer close(written)
		pipe.CloseWithError(write(pipe))
	}()
	ctx = context.WithValue(ctx, statementKey{}, sql)
	ctx = clickhouse.Context(ctx, clickhouse.WithQueryID(insert.ID), clickhouse.WithSettings(settings))
	err := s.queries.InsertFormat(ctx, "Native", "INSERT INTO placeholder", body)
	_ = body.Close()
	<-written
	return err
}
