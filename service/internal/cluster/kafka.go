package cluster

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/downspout-go/downspout/internal/kafkaclient"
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
	m := &kafkaclient.Member{
		Group: group, Type: kafkaclient.Protocol, Instance: "downspout-" + member.ID,
		Timeout: member.Timeout, Period: heartbeatPeriod, Log: member.Log, Activity: "meeting the other copies in Kafka",
	}
	defer m.Leave()
	return m.Keep(ctx, &workerRole{Member: member, assigned: assigned})
}

// A workerRole is a process's part in the group that shares out the workers. It is a kafkaclient.Role.
type workerRole struct {
	Member
	assigned func(workers []int)
	proven   bool // the options have been seen to work, so a mistake is now waited out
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

func (r *workerRole) Bid() []byte {
	data, _ := json.Marshal(bid{r.Started, r.Workers, r.holds, rand.Text()}) // It has nothing that can fail.
	return data
}

// Assign shares each number of workers among the members that have it. The state lets only one number run.
func (*workerRole) Assign(bids map[string][]byte) map[string][]byte {
	byWorkers := map[int][]Member{}
	for id, data := range bids {
		var b bid
		if json.Unmarshal(data, &b) == nil {
			byWorkers[b.Workers] = append(byWorkers[b.Workers], Member{ID: id, Started: b.Started, holds: b.Holds})
		}
	}
	assignments := map[string][]byte{}
	for workers, members := range byWorkers {
		shares := share(members, workers)
		for _, member := range members {
			assignments[member.ID], _ = json.Marshal(verdict{workers, shares[member.ID]}) // It has nothing that can fail.
		}
	}
	return assignments
}

func (r *workerRole) Seated(_ kafkaclient.Seat, assignment []byte, asked time.Time) error {
	var v verdict
	if json.Unmarshal(assignment, &v) != nil || v.Workers != r.Workers {
		return kafkaclient.ErrRejoin // It was meant for this member's previous life.
	}
	r.holds = v.Given
	r.proven = true
	return r.Confirmed(asked)
}

func (r *workerRole) Confirmed(asked time.Time) error {
	if time.Since(asked) < r.Timeout/2 { // Or else it is old news, heard after a freeze.
		r.assigned(r.holds)
	}
	return nil
}

func (r *workerRole) Failed(err error) (giveUp bool) {
	if errors.Is(err, kafka.UnknownMemberId) {
		r.holds = nil // It timed out, and others have them.
	}
	return !r.proven && kafkaclient.IsMistake(err)
}
