package cluster

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/downspout-go/downspout/internal/kafkaclient"
	"github.com/downspout-go/downspout/internal/outage"
	"github.com/downspout-go/downspout/option"
)

// heartbeatPeriod is also how soon a member hears that another has come or gone.
const heartbeatPeriod = 500 * time.Millisecond

// Kafka is a cluster in which copies meet, in the group <pipeline>-workers, and exchange tuples.
type Kafka struct {
	Brokers []string          `option:"brokers,required" doc:"Some of the cluster's brokers, as host:port."`
	TLS     *option.TLS       `option:"tls" doc:"Connect with TLS."`
	SASL    *kafkaclient.SASL `option:"sasl" doc:"Authenticate with SASL."`
}

// A SettingError is a mistake in a top-level key. Other keys are relative to the Kafka options.
type SettingError struct{ error }

func (e SettingError) Unwrap() error { return e.error }

func settingErrorf(key, format string, args ...any) error {
	return SettingError{option.Errorf(key, format, args...)}
}

var errTwin = settingErrorf("local", "another copy has joined with a copy of this directory; give each one a directory of its own")

func (k *Kafka) client() (*kafkaclient.Client, error) {
	return kafkaclient.New(k.Brokers, k.TLS, k.SASL)
}

func (k *Kafka) group(pipeline string) (*kafkaclient.Group, error) {
	client, err := k.client()
	name := pipeline + kafkaclient.WorkersSuffix
	return &kafkaclient.Group{Client: client, Name: name, Mistakes: map[kafka.Error]error{
		kafka.GroupAuthorizationFailed:  settingErrorf("name", "access to the Kafka group %q is denied; grant this client Read on it", name),
		kafka.InconsistentGroupProtocol: settingErrorf("name", "other kinds of consumer are in the Kafka group %q; stop them, or choose another name", name),
		kafka.InvalidSessionTimeout:     settingErrorf("member_timeout", "the brokers refuse it; by default they take 6s to 30m"),
		kafka.FencedInstanceID:          errTwin,
	}}, err
}

// Check tries the connection, and the permission to join.
func (k *Kafka) Check(ctx context.Context, pipeline string) error {
	group, err := k.group(pipeline)
	if err != nil {
		return err
	}
	defer group.Client.Close()
	return group.Try(ctx)
}

// Join implements Group. Members are static, so one that restarts in time has its workers back at once.
func (k *Kafka) Join(ctx context.Context, member Member, assigned func(workers []int)) error {
	group, err := k.group(member.Pipeline)
	if err != nil {
		return err
	}
	defer group.Client.Close()
	m := &kafkaMember{Member: member, group: group, seat: kafkaclient.Seat{Instance: "downspout-" + member.ID}}
	defer func() { group.Leave(m.seat) }()
	tracker, proven := outage.Track(member.Log, "meeting the other copies in Kafka"), false
	for ctx.Err() == nil {
		switch asked, err := m.confirm(ctx); {
		case err == nil:
			if tracker.Worked(); time.Since(asked) < member.Timeout/2 { // Or else it is old news, heard after a freeze.
				assigned(m.holds)
			}
			proven = true
			_ = outage.Sleep(ctx, heartbeatPeriod)
		case kafkaclient.Outdated(err):
			if m.seated = false; errors.Is(err, kafka.UnknownMemberId) {
				m.holds = nil // It timed out, and others have them.
			}
		case errors.Is(err, errTwin):
			m.seat.MemberID = "" // The seat is the twin's.
			return err
		case !proven && kafkaclient.IsMistake(err):
			return err
		default:
			_ = tracker.Failed(ctx, err)
		}
	}
	return nil
}

type kafkaMember struct {
	Member
	group  *kafkaclient.Group
	seat   kafkaclient.Seat
	seated bool
}

// A bid is what a member tells the group's leader, and a verdict is the answer.
type (
	bid struct {
		Started time.Time `json:"started"`
		Workers int       `json:"workers"`
		Holds   []int     `json:"holds"`
		Nonce   string    `json:"nonce"`
	}
	verdict struct {
		Workers int   `json:"workers"`
		Given   []int `json:"given"`
	}
)

// confirm makes sure of the member's workers, and returns when it asked.
func (m *kafkaMember) confirm(ctx context.Context) (time.Time, error) {
	if m.seated {
		ctx, cancel := context.WithTimeout(ctx, m.Timeout/3)
		defer cancel()
		asked := time.Now()
		return asked, m.group.Heartbeat(ctx, m.seat)
	}
	offer, _ := json.Marshal(bid{m.Started, m.Workers, m.holds, rand.Text()}) // It has nothing that can fail.
	assignment, asked, err := m.group.Join(ctx, &m.seat, kafkaclient.Offer{Type: kafkaclient.Protocol, Bid: offer, Timeout: m.Timeout, Assign: assign})
	if err != nil {
		return asked, err
	}
	var v verdict
	if json.Unmarshal(assignment, &v) != nil || v.Workers != m.Workers {
		return asked, kafka.RebalanceInProgress // It was meant for this member's previous life.
	}
	m.holds, m.seated = v.Given, true
	return asked, nil
}

// assign shares each number of workers among the members that have it. The state lets only one number run.
func assign(joined []kmsg.JoinGroupResponseMember) (assignments []kmsg.SyncGroupRequestGroupAssignment) {
	byWorkers := map[int][]Member{}
	for _, member := range joined {
		var b bid
		if json.Unmarshal(member.ProtocolMetadata, &b) == nil {
			byWorkers[b.Workers] = append(byWorkers[b.Workers], Member{ID: member.MemberID, Started: b.Started, holds: b.Holds})
		}
	}
	for workers, members := range byWorkers {
		shares := share(members, workers)
		for _, member := range members {
			answer, _ := json.Marshal(verdict{workers, shares[member.ID]}) // It has nothing that can fail.
			assignments = append(assignments, kmsg.SyncGroupRequestGroupAssignment{MemberID: member.ID, MemberAssignment: answer})
		}
	}
	return assignments
}
