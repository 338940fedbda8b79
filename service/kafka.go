package service

import (
	"errors"

	"github.com/downspout-go/downspout/internal/cluster"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/spouts/kafka"
)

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
