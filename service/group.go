package service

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

// group returns where the pipeline's copies meet.
func (p *pipeline) group() (cluster.Group, error) {
	if k, _ := p.kafka(); k != nil {
		return k, nil
	}
	if lease, path := p.redisGroup(); path != "" {
		lease.Locate = func(err error) error { return p.config.Locate(path, err) }
		return lease, nil
	}
	return nil, p.config.Locate("state", errors.New("is shared, which needs a Kafka or Redis spout, or the top-level key kafka, for the copies to meet in"))
}

// exchange returns the way between a pipeline's workers: see engine.Worker.
func (p *pipeline) exchange() (topology.Spout, topology.Courier, error) {
	if k, _ := p.kafka(); k != nil {
		x, err := k.Exchange(p.Name, p.Workers)
		return x, x, p.locateInKafka(err)
	}
	return nil, nil, p.config.Locate("workers", errors.New("a grouping crosses workers, which needs a Kafka spout or the top-level key kafka"))
}

// kafka returns the cluster that the pipeline's copies use, or nil, and where the config has its options.
func (p *pipeline) kafka() (k *cluster.Kafka, path string) {
	if p.Kafka != nil {
		return p.Kafka, "kafka"
	}
	for _, component := range p.components {
		if spout, ok := p.definitions[component.Name].(*kafka.Spout); ok {
			_ = option.Complete(spout) // The engine reports its mistakes.
			return &cluster.Kafka{Brokers: spout.Brokers, TLS: spout.TLS, SASL: spout.SASL}, p.paths[component.Name]
		}
	}
	return nil, ""
}

// locateInKafka adds the place in the config to an error of the group or the exchange, if they are Kafka's.
func (p *pipeline) locateInKafka(err error) error {
	var setting cluster.SettingError
	switch k, path := p.kafka(); {
	case errors.As(err, &setting):
		return p.config.Locate("", setting.Unwrap())
	case k == nil || err == nil:
		return err
	default:
		return p.config.Locate(path, err)
	}
}

// redisGroup returns the server of the first Redis spout by name, if there is one, and that spout's path.
func (p *pipeline) redisGroup() (group cluster.Redis, path string) {
	for _, name := range slices.Sorted(maps.Keys(p.definitions)) {
		_ = option.Complete(p.definitions[name]) // It fills in the defaults. The engine reports any mistake.
		switch spout := p.definitions[name].(type) {
		case *redis.PubSub:
			group = cluster.Redis{URL: spout.URL, Options: spout.Options}
		case *redis.Streams:
			group = cluster.Redis{URL: spout.URL, Options: spout.Options}
		case *redis.List:
			group = cluster.Redis{URL: spout.URL, Options: spout.Options}
		default:
			continue
		}
		return group, p.paths[name]
	}
	return group, ""
}

// movedGroup returns the path of the spout through which next would have the copies meet elsewhere, or "".
// Kafka's brokers may change, since they are only a way into the cluster.
func (p *pipeline) movedGroup(next *pipeline) string {
	_, kafkaPath := p.kafka()
	_, nextKafkaPath := next.kafka()
	held, path := p.redisGroup()
	wanted, nextPath := next.redisGroup()
	switch {
	case !p.isShared(), kafkaPath != "" && nextKafkaPath != "":
		return ""
	case kafkaPath != "" || nextKafkaPath != "":
		return cmp.Or(nextKafkaPath, kafkaPath)
	case !reflect.DeepEqual(held, wanted):
		return cmp.Or(nextPath, path)
	}
	return ""
}
