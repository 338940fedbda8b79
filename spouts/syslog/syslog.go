// Package syslog is the spout that receives syslog messages, as nginx and HAProxy send them. See docs/syslog.md.
//
// Syslog keeps nothing, so its messages go through a spool on disk, header and all:
//
//	sockets → server → spool → header → frames
package syslog

import (
	"context"
	"errors"
	"io"
	"net"
	"strconv"
	"strings"
	"syscall"

	"github.com/downspout-go/downspout/internal/spool"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/spouts/internal/spooled"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// Facts about a message, beside tuple.RawField and tuple.OffsetField.
const (
	receivedAtField = "_received_at"
	senderField     = "_sender" // the address that it came from
	hostField       = "_host"
	appField        = "_app"
	facilityField   = "_facility"
	severityField   = "_severity"
)

// Spout listens for syslog messages over UDP and TCP, and emits each without its header. Every message goes straight
// into a spool on disk, and counts exactly once from there. Its _offset is its place in the spool.
type Spout struct {
	Address   string      `option:"listen" default:"127.0.0.1:5514" doc:"The address for both UDP and TCP. A port alone is on loopback; 0.0.0.0:5514 is open to other machines."`
	SpoolSize option.Size `option:"spool_size" default:"16GiB" doc:"The most disk that undelivered messages may take. Past it, new messages are dropped and counted."`
}

var errShared = errors.New("cannot be used with shared state or workers, since each copy receives other messages; " +
	"give this pipeline a local state, and have it write to Kafka or Redis if others are to share the work")

// Declare implements topology.Spout.
func (s *Spout) Declare(d *topology.Declaration) error {
	d.Single = true
	d.Stream(topology.Default,
		tuple.Field{Name: tuple.RawField, Type: tuple.String},
		tuple.Field{Name: tuple.OffsetField, Type: tuple.Int},
		tuple.Field{Name: receivedAtField, Type: tuple.Time},
		tuple.Field{Name: senderField, Type: tuple.String},
		tuple.Field{Name: hostField, Type: tuple.String},
		tuple.Field{Name: appField, Type: tuple.String},
		tuple.Field{Name: facilityField, Type: tuple.Int},
		tuple.Field{Name: severityField, Type: tuple.Int})
	_, port, _ := net.SplitHostPort(s.address()) // A malformed address has no port.
	if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 {
		return option.Errorf("listen", "%q is not an address; write host:port, such as 127.0.0.1:5514", s.Address)
	}
	return spooled.CheckSize(s.SpoolSize)
}

func (s *Spout) address() string {
	if !strings.Contains(s.Address, ":") {
		return "127.0.0.1:" + s.Address
	}
	return s.Address
}

// Open implements topology.Spout. It listens at once, and goes on doing so through a reload.
func (s *Spout) Open(_ context.Context, task *topology.Task) (topology.Reader, error) {
	if task.Shared {
		return nil, errShared
	}
	kept, err := task.Keep(task.Dir+" "+s.address(), func() (io.Closer, error) { return openServer(s, task) })
	if err != nil {
		return nil, err
	}
	server := kept.(*server)
	server.Attach(task, s.SpoolSize)
	defer server.start() // After the reader has seen the spool as the last process left it.
	format := spooled.Format{Rows: rowsOf, Oversize: errNotWhole}
	return spooled.NewReader(server.Intake, task, format, spooled.Alone(server.Intake, task)), nil
}

// Listen implements topology.Listener, which keeps the process up through trouble elsewhere. The engine calls it
// only with shared state.
func (s *Spout) Listen(*topology.Task) error { return errShared }

// Check implements topology.Checker.
func (s *Spout) Check(_ context.Context, task *topology.Task) ([]string, error) {
	if task.Shared {
		return nil, errShared
	}
	listens := "listens on " + s.address() + ", over UDP and TCP"
	switch sockets, err := listen(s.address()); {
	case errors.Is(err, syscall.EADDRINUSE):
		listens += "; that port is in use, which is right only if this pipeline is running"
	case err != nil:
		return nil, err
	default:
		sockets.close()
	}
	backlog, err := spooled.Describe(task, s.SpoolSize)
	if err != nil {
		return nil, err
	}
	const guarantee = "exactly once from the spool; syslog does not resend what is sent while nothing listens"
	return []string{listens, backlog, guarantee}, nil
}

// rowsOf returns the function that appends a message's row to a frame. The frame lacks the facts that nothing uses.
func rowsOf(frame *tuple.Frame) func(*spool.Record) {
	raw, offset := frame.Named(tuple.RawField), frame.Named(tuple.OffsetField)
	receivedAt, sender := frame.Named(receivedAtField), frame.Named(senderField)
	host, app := frame.Named(hostField), frame.Named(appField)
	facility, severity := frame.Named(facilityField), frame.Named(severityField)
	return func(record *spool.Record) {
		m := parse(record.Payload)
		raw.AppendBytes(m.text)
		offset.AppendInt(record.Position)
		appendInt(receivedAt, record.Time, true)
		appendText(sender, record.Channel)
		appendText(host, m.host)
		appendText(app, m.app)
		appendInt(facility, int64(m.priority/8), m.priority != noPriority)
		appendInt(severity, int64(m.priority%8), m.priority != noPriority)
		frame.EndRow(tuple.NoParent)
	}
}

func appendInt(column *tuple.Column, value int64, known bool) {
	switch {
	case column == nil:
	case known:
		column.AppendInt(value)
	default:
		column.AppendNull()
	}
}

func appendText(column *tuple.Column, text []byte) {
	switch {
	case column == nil:
	case len(text) > 0:
		column.AppendBytes(text)
	default:
		column.AppendNull()
	}
}
