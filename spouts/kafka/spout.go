// Package kafka is the spout that reads Kafka topics: committed records only, exactly once.
//
//	t.Spout("backbone", &kafka.Spout{Brokers: []string{"localhost:9092"}, Topics: []string{"access-logs"}})
//
// Positions are kept in the engine's checkpoints. The consumer group's offsets follow what has been
// delivered. Unless the state is shared, the group also decides which process reads.
package kafka

import (
	"cmp"
	"context"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/downspout-go/downspout/internal/kafkaclient"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// SASL is the sasl option: a Mechanism, with Username and Password, Token, TokenURL or Region.
type SASL = kafkaclient.SASL

// Spout emits one tuple for each message: _raw, _topic, _partition, _offset, _key, _received_at (the
// record's timestamp), _headers and a field for each of Headers.
type Spout struct {
	Brokers        []string      `option:"brokers,required" doc:"Some of the cluster's brokers, as host:port."`
	TLS            *option.TLS   `option:"tls" doc:"Connect with TLS."`
	SASL           *SASL         `option:"sasl" doc:"Authenticate with SASL."`
	Topics         []string      `option:"topics" doc:"The topics to read."`
	TopicPattern   string        `option:"topic_pattern" doc:"Also read every topic, present or future, whose whole name matches this regular expression."`
	Group          string        `option:"group" doc:"The consumer group. By default, the pipeline's name."`
	Start          string        `option:"start" default:"earliest" doc:"Where to begin if neither the state nor the group has a position: earliest, latest, or a time such as 2026-03-10T08:00:00Z."`
	End            string        `option:"end" doc:"A time that has passed. The spout ends once each partition has reached it."`
	Rack           string        `option:"rack" doc:"The broker.rack of the nearest brokers, to read from those."`
	Headers        []string      `option:"headers" doc:"Record headers to make fields of: Trace-Id gives _header_trace_id."`
	SessionTimeout time.Duration `option:"session_timeout" default:"20s" doc:"How long the group waits for a silent process before a standby takes over."`

	sample int // see Latest
	// Tests shorten these.
	patience, surveyPeriod time.Duration
}

const (
	topicField      = "_topic"
	partitionField  = "_partition"
	keyField        = "_key"
	receivedAtField = "_received_at"
	headersField    = "_headers"
)

var notInName = regexp.MustCompile(`[^\pL\pN]`)

func headerField(header string) string {
	return "_header_" + notInName.ReplaceAllString(strings.ToLower(header), "_")
}

// Declare implements topology.Spout.
func (s *Spout) Declare(d *topology.Declaration) error {
	fields := []tuple.Field{
		{Name: tuple.RawField, Type: tuple.String}, {Name: tuple.OffsetField, Type: tuple.Int},
		{Name: topicField, Type: tuple.String}, {Name: partitionField, Type: tuple.Int},
		{Name: keyField, Type: tuple.String}, {Name: receivedAtField, Type: tuple.Time}, {Name: headersField, Type: tuple.JSON},
	}
	for _, header := range s.Headers {
		fields = append(fields, tuple.Field{Name: headerField(header), Type: tuple.String})
	}
	if _, err := tuple.NewSchema(fields...); err != nil {
		return option.Errorf("headers", "%w; list each header once", err)
	}
	d.Stream(topology.Default, fields...)
	d.PerWorker = true // One task reads all of a worker's partitions: decoding costs a fraction of parsing.
	_, err := s.source(new(topology.Task))
	return err
}

// Latest returns a spout that, in a dry run, begins about count messages before the end of its topics, wherever the
// group has got to. It is how a sample is taken beside a pipeline that has caught up.
func (s *Spout) Latest(count int) topology.Spout {
	sampling := *s
	sampling.sample = count
	return &sampling
}

// Open implements topology.Spout.
func (s *Spout) Open(_ context.Context, task *topology.Task) (topology.Reader, error) {
	src, err := s.source(task)
	if err != nil {
		return nil, err
	}
	return newReader(src, s), nil
}

// A source is the options in the form that is used, with the cluster that they name.
type source struct {
	task    *topology.Task
	client  *kafkaclient.Client
	group   *group
	topics  []string
	pattern *regexp.Regexp
	start   int64 // a Unix time in milliseconds, or earliest or latest
	end     int64 // a Unix time in milliseconds, or latest for none
	rack    string
	sample  int
}

func (s *Spout) source(task *topology.Task) (*source, error) {
	client, err := kafkaclient.New(s.Brokers, s.TLS, s.SASL)
	if err != nil {
		return nil, err
	}
	client.Patience = cmp.Or(s.patience, client.Patience)
	src := &source{task: task, client: client, group: newGroup(client, cmp.Or(s.Group, task.Topology))}
	src.topics = kafkaclient.Split(s.Topics)
	if s.TopicPattern != "" {
		if src.pattern, err = regexp.Compile(s.TopicPattern); err != nil {
			return nil, option.Errorf("topic_pattern", "%w; write a regular expression, such as logs-.*", err)
		}
		src.pattern.Longest()
	} else if len(src.topics) == 0 {
		return nil, option.Errorf("topics", "is required, unless topic_pattern is set")
	}
	src.rack = s.Rack
	if task.DryRun {
		src.sample = s.sample
	}
	if src.start, err = parseStart(s.Start); err != nil {
		return nil, err
	}
	src.end, err = parseEnd(s.End, src.start)
	return src, err
}

// matches reports whether the pattern takes the whole of a topic's name.
func (s *source) matches(topic string) bool {
	return s.pattern != nil && s.pattern.FindString(topic) == topic
}

func parseStart(start string) (int64, error) {
	switch strings.ToLower(start) {
	case "earliest":
		return earliest, nil
	case "latest":
		return latest, nil
	}
	millis, ok := parseTime(start)
	if !ok {
		return 0, option.Errorf("start", "cannot be %q; write earliest, latest, or a time such as 2026-03-10T08:00:00Z", start)
	}
	return millis, nil
}

func parseEnd(end string, start int64) (int64, error) {
	switch millis, ok := parseTime(end); {
	case end == "":
		return latest, nil
	case !ok:
		return 0, option.Errorf("end", "cannot be %q; write a time such as 2026-03-11T00:00:00Z", end)
	case start == latest || millis <= start:
		return 0, option.Errorf("end", "is not after start, so nothing would be read")
	case time.UnixMilli(millis).After(time.Now()):
		return 0, option.Errorf("end", "has not come yet; write a time that has passed, or read up to now with run --drain")
	default:
		return millis, nil
	}
}

// parseTime returns Unix milliseconds. It refuses a bare number, which would more likely be meant as an offset.
func parseTime(text string) (millis int64, ok bool) {
	moment := tuple.NewColumn(tuple.Field{Type: tuple.Time})
	_, notNumber := strconv.Atoi(text)
	if notNumber == nil || new(tuple.Converter).Parse(moment, []byte(text)) != nil || moment.IsNull(0) {
		return 0, false
	}
	return max(moment.Time(0).UnixMilli(), 0), true
}
