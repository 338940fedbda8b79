package topology_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// show runs a bolt on some values, and prints what it emits.
func show[In any](bolt topology.Bolt, grouping topology.Grouping, values ...In) {
	t := topology.New("example")
	t.Spout("in", topology.Produce(func(_ context.Context, emit func(In)) error {
		for _, value := range values {
			emit(value)
		}
		return io.EOF
	}))
	t.Bolt("bolt", bolt).Grouped("in", grouping)
	t.Bolt("print", topology.Each(func(t tuple.Tuple, _ *topology.Emitter) error {
		fmt.Println(string(t.AppendJSON(nil)))
		return nil
	})).From("bolt")
	if err := engine.Run(context.Background(), t, engine.Options{}); err != nil {
		log.Fatal(err)
	}
}

type Request struct {
	UserID string
	Path   string
	Status int
}

func ExampleProcess() {
	type Failure struct{ Section string }
	failures := topology.Process(func(in Request, emit func(Failure)) error {
		if in.Status >= 500 {
			emit(Failure{in.Path[:strings.LastIndex(in.Path, "/")]})
		}
		return nil
	})
	show(failures, topology.Shuffle(), Request{"ann", "/", 200}, Request{"bob", "/cart/7", 502})
	// Output: {"section":"/cart"}
}

func ExampleBasic_PassingOn() {
	depth := topology.Process(func(in struct{ Path string }, emit func(struct{ Depth int })) error {
		emit(struct{ Depth int }{strings.Count(in.Path, "/")})
		return nil
	}).PassingOn()
	show(depth, topology.Shuffle(), Request{"bob", "/cart/7", 502})
	// Output: {"user_id":"bob","path":"/cart/7","status":502,"depth":2}
}

// Number each user's requests.
func ExampleProcessByKey() {
	type Numbered struct {
		UserID string
		Nth    int
	}
	numbered := topology.ProcessByKey(func(in Request, count *int, emit func(Numbered)) error {
		*count++
		emit(Numbered{in.UserID, *count})
		return nil
	})
	show(numbered, topology.Fields("user_id"), Request{UserID: "ann"}, Request{UserID: "bob"}, Request{UserID: "ann"})
	// Output:
	// {"user_id":"ann","nth":1}
	// {"user_id":"bob","nth":1}
	// {"user_id":"ann","nth":2}
}

// Raise an alert at the twentieth failed login from one address within five minutes.
func ExampleProcessInTime() {
	type Login struct {
		Time       time.Time
		RemoteAddr netip.Addr
	}
	type Alert Login
	alerts := topology.ProcessInTime(topology.Timing{Expiry: 5 * time.Minute},
		func(in Login, key *topology.Key[[]time.Time], emit func(Alert)) error {
			isOld := func(at time.Time) bool { return key.Now().Sub(at) >= 5*time.Minute }
			*key.Value = append(slices.DeleteFunc(*key.Value, isOld), key.Now())
			if len(*key.Value) == 20 {
				emit(Alert{key.Now(), in.RemoteAddr})
				key.Delete()
			}
			return nil
		}, nil)

	var logins []Login
	for second := range 600 {
		at := time.Date(2026, time.March, 10, 8, 0, second, 0, time.UTC)
		if second%20 == 0 {
			logins = append(logins, Login{at, netip.MustParseAddr("192.0.2.1")})
		}
		if second < 30 {
			logins = append(logins, Login{at, netip.MustParseAddr("192.0.2.66")})
		}
	}
	show(alerts, topology.Fields("remote_addr"), logins...)
	// Output: {"time":"2026-03-10T08:00:19Z","remote_addr":"192.0.2.66"}
}

func ExampleProcessConcurrently() {
	type Account struct{ Plan string }
	plans := topology.ProcessConcurrently(32, time.Minute, func(_ context.Context, in struct{ UserID string }) (Account, error) {
		time.Sleep(10 * time.Millisecond) // In place of a request to a service.
		return Account{map[string]string{"ann": "gold", "bob": "free"}[in.UserID]}, nil
	}).PassingOn()
	show(plans, topology.Shuffle(), Request{"ann", "/", 200}, Request{"bob", "/cart/7", 502})
	// Output:
	// {"user_id":"ann","path":"/","status":200,"plan":"gold"}
	// {"user_id":"bob","path":"/cart/7","status":502,"plan":"free"}
}
