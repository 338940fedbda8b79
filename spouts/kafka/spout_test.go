package kafka

import (
	"testing"
	"time"

	"github.com/downspout-go/downspout/internal/plan"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
)

func TestMistakesInOptions(t *testing.T) {
	for want, spoil := range map[string]func(*Spout){
		"brokers: is required":                   func(s *Spout) { s.Brokers = nil },
		"brokers: takes addresses":               func(s *Spout) { s.Brokers = []string{"kafka://user:secret@localhost:9092"} },
		`brokers: "localhost:http" is not`:       func(s *Spout) { s.Brokers = []string{"localhost:http"} },
		"topics: is required":                    func(s *Spout) { s.Topics = nil },
		"topic_pattern: error parsing regexp":    func(s *Spout) { s.TopicPattern = "*-logs" },
		`start: cannot be "yesterday"`:           func(s *Spout) { s.Start = "yesterday" },
		`start: cannot be "1500"`:                func(s *Spout) { s.Start = "1500" },
		`end: cannot be "latest"`:                func(s *Spout) { s.End = "latest" },
		"end: is not after start":                func(s *Spout) { s.Start, s.End = "2026-01-02", "2026-01-01" },
		"end: has not come yet":                  func(s *Spout) { s.End = "2200-01-01" },
		`headers: field "_header_a_b" is`:        func(s *Spout) { s.Headers = []string{"a-b", "A_B"} },
		"tls.ca: open":                           func(s *Spout) { s.TLS = &option.TLS{CA: t.TempDir() + "/absent"} },
		"sasl.username: is required":             func(s *Spout) { s.SASL = new(SASL) },
		"sasl.region: is required":               func(s *Spout) { s.SASL = &SASL{Mechanism: "aws-msk-iam"} },
		"sasl.token_url: the mechanism":          func(s *Spout) { s.SASL = &SASL{Mechanism: "oauthbearer"} },
		`sasl.extensions: "lkc-1" is not a pair`: func(s *Spout) { s.SASL = &SASL{Mechanism: "oauthbearer", Extensions: []string{"lkc-1"}} },
	} {
		spout := &Spout{Brokers: []string{"localhost"}, Topics: []string{"logs"}}
		spoil(spout)
		topo := topology.New("test")
		topo.Spout("in", spout)
		_, err := plan.New(topo)
		expectError(t, err, "in: "+want)
	}
}

func TestSpellingsOfStart(t *testing.T) {
	day := time.Date(2026, 3, 10, 0, 0, 0, 0, time.UTC).UnixMilli()
	for text, want := range map[string]int64{"Latest": latest, "2026-03-10": day, "2026-03-10 00:00:01": day + 1000, "2026-03-10T01:00:00+01:00": day} {
		if got, err := parseStart(text); got != want || err != nil {
			t.Errorf("%s gives %d, %v; want %d", text, got, err, want)
		}
	}
}

func TestMistakesThatTheBrokerFinds(t *testing.T) {
	f := newFixture(t, 1)
	for want, spoil := range map[string]func(*Spout){
		`topics: there is no topic "` + f.topic + `x"; did you mean "` + f.topic + `"?`: func(s *Spout) { s.Topics = []string{f.topic, f.topic + "x"} },
		`topics: "logs-*" cannot be a topic's name`:                                     func(s *Spout) { s.Topics = []string{"logs-*"} },
	} {
		spout := f.spout()
		spoil(spout)
		_, err := f.check(spout)
		expectError(t, err, want)
		expectError(t, f.start(spout).Wait(), want)
	}
	spout := f.spout()
	spout.SessionTimeout = time.Second
	expectError(t, f.start(spout).Wait(), "session_timeout: the brokers refuse it")
}
