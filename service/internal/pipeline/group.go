package pipeline

import (
	"cmp"
	"errors"
	"maps"
	"reflect"
	"slices"

	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/service/internal/cluster"
	"github.com/downspout-go/downspout/spouts/kafka"
	"github.com/downspout-go/downspout/spouts/redis"
	"github.com/downspout-go/downspout/topology"
)

// Group returns where the pipeline's copies meet.
func (p *Pipeline) Group() (cluster.Group, error) {
	if k, _ := p.kafka(); k != nil {
		return k, nil
	}
	if lease, path := p.redisGroup(); path != "" {
		lease.Locate = func(err error) error { return p.Config.Locate(path, err) }
		return lease, nil
	}
	return nil, p.Config.Locate("state", errors.New("is shared, which needs a Kafka or Redis spout, or the top-level key kafka, for the copies to meet in"))
}

// exchange returns the way between a pipeline's workers: see engine.Worker.
func (p *Pipeline) exchange() (topology.Spout, topology.Courier, error) {
	if k, _ := p.kafka(); k != nil {
		x, err := k.Exchange(p.Name, p.Workers)
		return x, x, p.LocateInKafka(err)
	}
	return nil, nil, p.Config.Locate("workers", errors.New("a grouping crosses workers, which needs a Kafka spout or the top-level key kafka"))
}

// kafka returns the cluster that the pipeline's copies use, or nil, and where the config has its options.
func (p *Pipeline) kafka() (k *cluster.Kafka, path string) {
	if p.Kafka != nil {
		return p.Kafka, "kafka"
	}
	for _, component := range p.Components {
		if spout, ok := p.Definitions[component.Name].(*kafka.Spout); ok {
			_ = option.Complete(spout) // The engine reports its mistakes.
			return &cluster.Kafka{Brokers: spout.Brokers, TLS: spout.TLS, SASL: spout.SASL}, p.Paths[component.Name]
		}
	}
	return nil, ""
}

// LocateInKafka adds the place in the config to an error of the group or the exchange, if they are Kafka's.
func (p *Pipeline) LocateInKafka(err error) error {
	var setting cluster.SettingError
	switch k, path := p.kafka(); {
	case errors.As(err, &setting):
		return p.Config.Locate("", setting.Unwrap())
	case k == nil || err == nil:
		return err
	default:
		return p.Config.Locate(path, err)
	}
}

// redisGroup returns the server of the first Redis spout by name, if there is one, and that spout's path.
func (p *Pipeline) redisGroup() (group cluster.Redis, path string) {
	for _, name := range slices.Sorted(maps.Keys(p.Definitions)) {
		_ = option.Complete(p.Definitions[name]) // It fills in the defaults. The engine reports any mistake.
		switch spout := p.Definitions[name].(type) {
		case *redis.PubSub:
			group = cluster.Redis{URL: spout.URL, Options: spout.Options}
		case *redis.Streams:
			group = cluster.Redis{URL: spout.URL, Options: spout.Options}
		case *redis.List:
			group = cluster.Redis{URL: spout.URL, Options: spout.Options}
		default:
			continue
		}
		return group, p.Paths[name]
	}
	return group, ""
}

// MovedGroup returns the path of the spout through which next would have the copies meet elsewhere, or "".
// Kafka's brokers may change, since they are only a way into the cluster.
func (p *Pipeline) MovedGroup(next *Pipeline) string {
	_, kafkaPath := p.kafka()
	_, nextKafkaPath := next.kafka()
	held, path := p.redisGroup()
	wanted, nextPath := next.redisGroup()
	switch {
	case !p.IsShared(), kafkaPath != "" && nextKafkaPath != "":
		return ""
	case kafkaPath != "" || nextKafkaPath != "":
		return cmp.Or(nextKafkaPath, kafkaPath)
	case !reflect.DeepEqual(held, wanted):
		return cmp.Or(nextPath, path)
	}
	return ""
}
