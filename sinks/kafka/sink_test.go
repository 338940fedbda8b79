package kafka

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/internal/dev/servertest"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/topologytest"
	"github.com/downspout-go/downspout/tuple"
)

func TestMain(m *testing.M) { servertest.Main(m) }

var rowFields = []tuple.Field{{Name: "user", Type: tuple.String}, {Name: "status", Type: tuple.Int}, {Name: "line", Type: tuple.String}}

// newSink returns a sink to a new topic, and a function that reads all that the topic holds.
func newSink(t *testing.T, partitions int, configs map[string]*string) (*Sink, func() []*kgo.Record) {
	t.Parallel()
	return sinkAt(t, servertest.Kafka(t), partitions, configs)
}

func sinkAt(t *testing.T, broker string, partitions int, configs map[string]*string) (*Sink, func() []*kgo.Record) {
	topic := servertest.Topic(t, broker, partitions, configs)
	client, err := kgo.NewClient(kgo.SeedBrokers(broker), kgo.ConsumeTopics(topic), kgo.MetadataMinAge(10*time.Millisecond), kgo.FetchMaxWait(50*time.Millisecond))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	size := func() (size int) {
		servertest.Eventually(t, func() error {
			ends, err := kadm.NewClient(client).ListEndOffsets(t.Context(), topic)
			if err != nil || ends.Error() != nil {
				return fmt.Errorf("no offsets: %v", ends)
			}
			ends.Each(func(end kadm.ListedOffset) { size += int(end.Offset) })
			return nil
		})
		return size
	}
	size()
	return &Sink{Brokers: []string{broker}, Topic: topic}, func() (records []*kgo.Record) {
		for size := size(); len(records) < size; {
			fetches := client.PollFetches(t.Context())
			if err := fetches.Err(); err != nil {
				t.Fatal(err)
			}
			records = append(records, fetches.Records()...)
		}
		return records
	}
}

func pipeline(sink *Sink, rows ...[]any) *topology.Topology {
	topo := topology.New("test")
	topo.Spout("in", topologytest.Rows(rowFields, rows...))
	topo.Bolt("out", sink).From("in")
	return topo
}

func values(records []*kgo.Record) (texts []string) {
	for _, record := range records {
		texts = append(texts, string(record.Value))
	}
	return texts
}

func TestRowsAreJSONAndKeysArePartitionedAsJavaDoes(t *testing.T) {
	sink, read := newSink(t, 7, nil)
	sink.Key, sink.Fields = "user", []string{"status", "user"}
	rows := [][]any{{"", 0, nil}, {nil, 1, nil}}
	for i := 2; i < 8000; i++ {
		rows = append(rows, []any{fmt.Sprintf("user%0200d", i%100), i, nil})
	}
	topologytest.Run(t, pipeline(sink, rows...))

	records, java, last := read(), kgo.StickyKeyPartitioner(nil).ForTopic(sink.Topic), map[string]int{}
	if len(records) != len(rows) {
		t.Fatalf("%d messages, want %d", len(records), len(rows))
	}
	for _, record := range records {
		if record.Key == nil {
			if string(record.Value) != `{"status":1,"user":null}` {
				t.Errorf("%s has no key", record.Value)
			}
			continue
		}
		var status int
		user := string(record.Key)
		if _, err := fmt.Sscanf(string(record.Value), `{"status":%d`, &status); err != nil || string(record.Value) != fmt.Sprintf(`{"status":%d,"user":"%s"}`, status, user) {
			t.Fatalf("%s has the key %q: %v", record.Value, record.Key, err)
		}
		if want := java.Partition(record, 7); int(record.Partition) != want || status < last[user] {
			t.Fatalf("%s is in partition %d after status %d; want partition %d", record.Value, record.Partition, last[user], want)
		}
		last[user] = status
	}
}

func TestOneFieldAsTheValueInEveryCodec(t *testing.T) {
	for _, codec := range []string{"none", "gzip", "snappy", "lz4", "zstd"} {
		t.Run(codec, func(t *testing.T) {
			sink, read := newSink(t, 3, nil)
			sink.Value, sink.Compression = "line", codec
			rows, want := [][]any{{"u", 200, nil}, {"u", 200, ""}}, []string{""}
			for i := range 5000 {
				want = append(want, fmt.Sprintf("%0100d \xff", i))
				rows = append(rows, []any{"u", 200, want[i+1]})
			}
			letters := topologytest.Run(t, pipeline(sink, rows...)).DeadLetters()
			records, used := read(), map[int32]bool{}
			for _, record := range records {
				used[record.Partition] = true
				if record.Value == nil || codec == "none" != (record.Attrs.CompressionType() == 0) {
					t.Fatalf("%q has codec %d", record.Value, record.Attrs.CompressionType())
				}
			}
			if got := slices.Sorted(slices.Values(values(records))); !slices.Equal(got, want) || len(used) != 3 {
				t.Errorf("%d messages in %d partitions, want %d in 3", len(got), len(used), len(want))
			}
			if len(letters) != 1 || !strings.Contains(letters[0].Reason, "is null") {
				t.Errorf("dead letters: %+v", letters)
			}
		})
	}
}

func TestMessagesThatTheTopicRefusesAreDeadLettersAndTheRestLandOnce(t *testing.T) {
	sink, read := newSink(t, 1, map[string]*string{"max.message.bytes": new("2000"), "cleanup.policy": new("compact")})
	sink.Key, sink.Value, sink.Compression = "user", "line", "none"
	var rows [][]any
	var want []string
	for i := range 300 {
		want = append(want, fmt.Sprint("line ", i))
		rows = append(rows, []any{want[i], 200, want[i]})
	}
	rows = slices.Insert(rows, 200, []any{nil, 200, "a compacted topic needs a key"})
	rows = slices.Insert(rows, 100, []any{"large", 200, strings.Repeat("x", 3000)})
	letters := topologytest.Run(t, pipeline(sink, rows...)).DeadLetters()
	if got := values(read()); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	reasons := fmt.Sprint(letters)
	if len(letters) != 2 || !strings.Contains(reasons, "too large") || !strings.Contains(reasons, "without key") {
		t.Errorf("dead letters: %.900s", reasons)
	}
}

func TestCheckStatesTheGuaranteeAndWritesNothing(t *testing.T) {
	sink, read := newSink(t, 2, nil)
	e, err := engine.New(pipeline(sink), engine.Options{})
	if err != nil {
		t.Fatal(err)
	}
	findings, err := e.Check(t.Context(), false)
	if err != nil || !strings.Contains(fmt.Sprint(findings), "at least once, to the 2 partitions") || len(read()) != 0 {
		t.Errorf("%v, %v", findings, err)
	}
}

func TestMistakesNameTheKey(t *testing.T) {
	good, _ := newSink(t, 1, nil)
	for want, spoil := range map[string]func(*Sink){
		`out: topic: there is no topic "absent"`:                     func(s *Sink) { s.Topic = "absent" },
		`out: key: there is no field "usr"; did you mean "user"?`:    func(s *Sink) { s.Key = "usr" },
		`out: value: there is no field "lines"; did you mean "line"`: func(s *Sink) { s.Value = "lines" },
		`out: fields: there is no field "stat"`:                      func(s *Sink) { s.Fields = []string{"stat"} },
		`out: fields: is for JSON messages`:                          func(s *Sink) { s.Value, s.Fields = "line", []string{"user"} },
		`out: sasl.password: is required`:                            func(s *Sink) { s.SASL = &SASL{Username: "u"} },
	} {
		sink := *good
		spoil(&sink)
		if err := topologytest.Start(t, pipeline(&sink), engine.Options{}).Wait(); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

// A broker that throttles a client reads nothing more from it meanwhile. A request that waited there for longer
// than its timeout would be sent again, and both would be written.
func TestAQuotaIsWaitedOut(t *testing.T) {
	t.Parallel()
	const throttle = 300 * time.Millisecond
	cluster := kfake.MustCluster(kfake.NumBrokers(1))
	defer cluster.Close()
	sink, _ := sinkAt(t, cluster.ListenAddrs()[0], 1, nil)
	var (
		mutedUntil      time.Time
		requests, early atomic.Int64
	)
	cluster.ControlKey(int16(kmsg.Produce), func(request kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		requests.Add(1)
		if time.Now().Before(mutedUntil) {
			early.Add(1)
		}
		mutedUntil = time.Now().Add(throttle)
		reply := request.ResponseKind().(*kmsg.ProduceResponse)
		reply.ThrottleMillis = int32(throttle.Milliseconds())
		reply.Topics = []kmsg.ProduceResponseTopic{{Topic: sink.Topic, Partitions: make([]kmsg.ProduceResponseTopicPartition, 1)}}
		return reply, nil, true
	})
	topologytest.Run(t, pipeline(sink, slices.Repeat([][]any{{"u", 200, strings.Repeat("x", 1000)}}, 1400)...))
	if requests.Load() < 3 || early.Load() > 0 {
		t.Errorf("%d of %d requests came while the broker was throttling", early.Load(), requests.Load())
	}
}
