package pubsub

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/downspout-go/downspout/internal/resp"
	"github.com/downspout-go/downspout/internal/spool"
	"github.com/downspout-go/downspout/topology"
)

// chopped gives its data in pieces of random sizes up to most.
type chopped struct {
	data   []byte
	most   int
	random *rand.Rand
}

func chop(data []byte, most int) *chopped { return &chopped{data, most, rand.New(rand.NewPCG(1, 2))} }

func (c *chopped) Read(p []byte) (int, error) {
	if len(c.data) == 0 {
		return 0, io.EOF
	}
	n := copy(p[:min(len(p), 1+c.random.IntN(c.most))], c.data)
	c.data = c.data[n:]
	return n, nil
}

func split(source io.Reader, t topics) (got []string, err error) {
	p := newPushes(source, t, func(kind spool.Kind, channel, payload []byte) {
		got = append(got, fmt.Sprintf("%d %s %s", kind, channel, payload))
	})
	p.confirmed = p.subscriptions
	err = p.awaitUnsubscribed()
	return got, err
}

var justLogs = topics{channels: []string{"logs"}}

func TestPushesSplitAtAnyByte(t *testing.T) {
	var wire []byte
	var want []string
	random := rand.New(rand.NewPCG(3, 4))
	for i := range 1000 {
		payload := strings.Repeat("\r\n$3\r\n*", 100)[:random.IntN(600)]
		wire, want = resp.AppendCommand(wire, "message", "logs", payload), append(want, "0 logs "+payload)
		if i%100 == 0 {
			wire = append(resp.AppendCommand(wire, "pong", ""), "-NOPERM no ping\r\n+PONG\r\n"...)
		}
	}
	wire = append(wire, "*3\r\n$11\r\nunsubscribe\r\n$4\r\nlogs\r\n:0\r\n"...)
	for _, most := range []int{1, 7, 1000, 1 << 20} {
		if got, err := split(chop(wire, most), justLogs); err != nil || !slices.Equal(got, want) {
			t.Errorf("in pieces of up to %d: %d messages, %v", most, len(got), err)
		}
	}
}

func TestPushesCutOnlyWhatIsOversize(t *testing.T) {
	largest := strings.Repeat("x", topology.MaxMessageSize)
	var wire []byte
	for _, payload := range []string{largest, largest + "x", "after"} {
		wire = resp.AppendCommand(wire, "message", "logs", payload)
	}
	got, _ := split(chop(wire, 1<<20), justLogs)
	if !slices.Equal(got, []string{"0 logs " + largest, "1 logs " + largest[:resp.HeadSize], "0 logs after"}) {
		t.Errorf("got %.20q", got)
	}
}

func TestPushesKeepOneCopyOverManyChannels(t *testing.T) {
	var wire []byte
	const messages = 40_000 // More channels than are remembered.
	for i := range messages {
		patterns := []string{"a*", "*"}
		if i%3 == 0 {
			slices.Reverse(patterns)
		}
		for _, pattern := range patterns {
			wire = resp.AppendCommand(wire, "pmessage", pattern, fmt.Sprint("a", i/2), "same")
		}
	}
	if got, _ := split(bytes.NewReader(wire), topics{patterns: []string{"a*", "*"}}); len(got) != messages {
		t.Errorf("got %d messages", len(got))
	}
}

func TestPushesDoNotAllocate(t *testing.T) {
	wire := bytes.Repeat(resp.AppendCommand(nil, "pmessage", "l*", "logs", "GET /"), 10_000)
	p := newPushes(chop(wire, 999), topics{patterns: []string{"l*", "*s"}}, func(spool.Kind, []byte, []byte) {})
	if allocs := testing.AllocsPerRun(5000, p.next); allocs > 0 {
		t.Errorf("%v allocations a message", allocs)
	}
}

// Any bytes give the same messages however they are split, and no panic.
func FuzzPushes(f *testing.F) {
	f.Add(resp.AppendCommand(resp.AppendCommand(nil, "message", "logs", "a"), "pmessage", "l*", "logs", "a"))
	f.Add([]byte("*3\r\n$7\r\nmessage\r\n$-1\r\n$99999999999999\r\n"))
	f.Add([]byte("\r\n-ERR\r\n*4\r\n$1\r\nx\r\n*2\r\n:1\r\n+OK\r\n*-1\r\n"))
	f.Fuzz(func(t *testing.T, wire []byte) {
		both := topics{channels: []string{"logs"}, patterns: []string{"l*"}}
		whole, _ := split(bytes.NewReader(wire), both)
		if pieces, _ := split(chop(wire, 3), both); !slices.Equal(whole, pieces) {
			t.Errorf("whole %q, in pieces %q", whole, pieces)
		}
	})
}
