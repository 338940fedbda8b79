//go:build compat

package kafka

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/downspout-go/downspout/internal/dev/devserver"
	"github.com/downspout-go/downspout/internal/dev/servertest"
	"github.com/downspout-go/downspout/topologytest"
)

// expectWrittenOnce writes count lines of about a kilobyte.
func expectWrittenOnce(t *testing.T, broker, codec string, count int) {
	sink, read := sinkAt(t, broker, 3, nil)
	sink.Key, sink.Value, sink.Compression = "user", "line", codec
	var (
		rows [][]any
		want []string
	)
	for i := range count {
		want = append(want, fmt.Sprintf("%01000d", i))
		rows = append(rows, []any{fmt.Sprint("user", i%50), 200, want[i]})
	}
	run := topologytest.Run(t, pipeline(sink, rows...))
	if got := slices.Sorted(slices.Values(values(read()))); !slices.Equal(got, want) {
		t.Errorf("%s: the topic has %d messages, want %d", codec, len(got), len(want))
	}
	if strings.Contains(run.Logs(), "level=WARN") {
		t.Errorf("%s: the log has a warning", codec)
	}
}

func TestCompatOldKafka(t *testing.T) {
	for _, version := range []string{"2.4.1", "2.7.2"} {
		t.Run(version, func(t *testing.T) {
			broker := servertest.OldKafka(t, version)
			for _, codec := range []string{"none", "gzip", "snappy", "lz4", "zstd"} {
				expectWrittenOnce(t, broker, codec, 3000)
			}
		})
	}
}

// The first request earns about 45 s of throttling, which is longer than a request may take.
func TestCompatQuota(t *testing.T) {
	broker, err := devserver.StartKafka(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer broker.Close()
	admin, err := kadm.NewOptClient(kgo.SeedBrokers(broker.Addr))
	if err != nil {
		t.Fatal(err)
	}
	defer admin.Close()
	altered, err := admin.AlterClientQuotas(t.Context(), []kadm.AlterClientQuotaEntry{{
		Entity: kadm.ClientQuotaEntity{{Type: "client-id", Name: new("downspout")}},
		Ops:    []kadm.AlterClientQuotaOp{{Key: "producer_byte_rate", Value: 28_000}},
	}})
	if err != nil || altered[0].Err != nil {
		t.Fatal(altered, err)
	}
	expectWrittenOnce(t, broker.Addr, "none", 1800)
}
